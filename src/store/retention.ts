import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import { type RawBuilder, sql } from "kysely";
import type { Database } from "./database.ts";

/** Epoch milliseconds: what is older goes. */
export interface Cutoffs {
  events: number;
  audit: number;
  turns: number;
}

// Small enough that no turn waits long behind one.
const BATCH = 500;

export class RetentionStore {
  constructor(private readonly database: Database) {}

  /** Some of the sessions that were made for one request, last used before the cutoff, and with nothing left to do. */
  async transientSessions(before: number): Promise<string[]> {
    const rows = await this.database.db
      .selectFrom("sessions")
      .select("key")
      // A literal, so that the partial index applies.
      .where("transient", "=", sql.lit(1))
      .where("updated_at", "<", before)
      .where(sql<boolean>`not exists (select 1 from turns where session = sessions.key and status != 'ended')`)
      .where(sql<boolean>`not exists (select 1 from deliveries where session = sessions.key and status = 'pending')`)
      .limit(BATCH)
      .execute();
    return rows.map(({ key }) => key);
  }

  /** Transcripts are never pruned, and neither is anything that still waits or still grants. */
  async prune({ events, audit, turns }: Cutoffs, signal: AbortSignal): Promise<void> {
    const expired: [table: string, condition: RawBuilder<unknown>][] = [
      ["events", sql`at < ${events}`],
      ["audit", sql`at < ${audit}`],
      ["approvals", sql`outcome in ('allow-once', 'deny', 'timed_out', 'cancelled') and created_at < ${audit}`],
      ["turns", sql`ended_at < ${turns}`],
      ["deliveries", sql`status in ('delivered', 'failed') and created_at < ${turns}`],
    ];
    for (const [name, condition] of expired) {
      const table = sql.table(name);
      const batch = sql`delete from ${table} where seq in (select seq from ${table} where ${condition} limit ${BATCH})`;
      while (!signal.aborted && (await batch.execute(this.database.db)).numAffectedRows === BigInt(BATCH)) {
        await nextTurnOfLoop();
      }
    }
  }
}
