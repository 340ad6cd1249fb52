import { randomUUID } from "node:crypto";
import type { Database, Queries } from "./database.ts";
import { isoTime } from "./page.ts";
import type { StoredTurn } from "./turn-rows.ts";

export type Notice = { type: "turn.ended" } | { type: "turn.message"; text: string };

export class OutboxStore {
  constructor(
    private readonly database: Database,
    private readonly enabled: boolean,
  ) {}

  /** Runs in the transaction that stores what is to be delivered. */
  async add(transaction: Queries, { turn, ref }: StoredTurn, notice: Notice): Promise<void> {
    if (!this.enabled) return;
    const now = Date.now();
    const { id: turnId, session, agent, channel } = turn;
    const data = notice.type === "turn.ended" ? turn : { turnId, session, agent, channel, text: notice.text };
    await transaction
      .insertInto("deliveries")
      .values({
        id: `msg_${randomUUID()}`,
        session,
        turn_id: turnId,
        agent,
        trace: JSON.stringify(ref.trace),
        body: JSON.stringify({ type: notice.type, timestamp: isoTime(now), data }),
        status: "pending",
        due_at: this.database.now,
        created_at: now,
      })
      .execute();
  }

  /** Called once that transaction has committed. */
  announce(): void {
    if (this.enabled) this.database.bus.publish("outbox", null);
  }

  /** How many deliveries wait, and when the oldest of them was stored. */
  backlog(): Promise<{ size: number; oldestAt: number | null }> {
    return this.database.db
      .selectFrom("deliveries")
      .select(({ fn }) => [fn.countAll<number>().as("size"), fn.min<number | null>("created_at").as("oldestAt")])
      .where("status", "=", "pending")
      .executeTakeFirstOrThrow();
  }
}
