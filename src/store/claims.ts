import { type Expression, type ExpressionBuilder, type SqlBool, sql } from "kysely";
import type { TurnRef } from "../turn/turn.ts";
import type { Database, Queries } from "./database.ts";
import { LeaseLostError, leaseHolds } from "./leases.ts";
import type { Tables } from "./tables.ts";
import { type TurnRow, toTurnRef } from "./turn-rows.ts";

/** A running turn, held under a lease. */
export interface Claim {
  turn: TurnRef;
  message: string;
  replica: string;
  fence: number;
  queuedAt: number;
}

export interface ClaimRequest {
  replica: string;
  fence: number;
  limit: number;
  /** Leaves every other session's turns to another gateway. */
  onlySession?: string;
}

export class ClaimStore {
  constructor(private readonly database: Database) {}

  /** Takes the oldest turns that are first in their session's lane. */
  async claim({ replica, fence, limit, onlySession }: ClaimRequest): Promise<Claim[]> {
    const { db, dialect } = this.database;
    let next = db
      .selectFrom("turns")
      .select("turns.seq")
      .where("turns.status", "=", "queued")
      .where(isFirstInLane)
      .where((eb) => eb.not(this.#isBetterPlaced(eb, replica)))
      .orderBy("turns.seq")
      .limit(limit);
    if (onlySession !== undefined) next = next.where("turns.session", "=", onlySession);
    if (dialect === "postgres") next = next.forUpdate().skipLocked();
    const rows = await db
      // Materialized, so that the limit and the row locks apply once whatever the plan.
      .with(
        (cte) => cte("next").materialized(),
        () => next,
      )
      .updateTable("turns")
      .set({ status: "running", fence, started_at: Date.now() })
      .where("seq", "in", (eb) => eb.selectFrom("next").select("next.seq"))
      .where(leaseHolds(this.database, fence))
      .returning(["id", "session", "agent", "trace", "message", "created_at"])
      .execute();
    return rows.map((row) => ({
      turn: toTurnRef(row),
      message: row.message,
      replica,
      fence,
      queuedAt: row.created_at,
    }));
  }

  /** The turns that run under a lease, and whether a caller wants each stopped. */
  async held(fence: number): Promise<{ id: string; abortRequested: boolean }[]> {
    const rows = await this.database.db
      .selectFrom("turns")
      .select(["id", "abort_requested"])
      .where("status", "=", "running")
      .where("fence", "=", fence)
      .execute();
    return rows.map((row) => ({ id: row.id, abortRequested: row.abort_requested === 1 }));
  }

  /** Keeps the answers of a turn that has not ended yet, so that a crash cannot lose them. */
  async saveAnswers(claim: Claim, answers: string[]): Promise<void> {
    await this.database.db
      .updateTable("turns")
      .set({ assistant_texts: JSON.stringify(answers) })
      .where("id", "=", claim.turn.id)
      .where("status", "=", "running")
      .where(leaseHolds(this.database, claim.fence))
      .execute();
  }

  /** Whether another replica holds the session's thread, is alive, and has room. */
  #isBetterPlaced(eb: ExpressionBuilder<Tables, "turns">, replica: string): Expression<SqlBool> {
    const load = sql<number>`(select count(*) from turns busy where busy.status = 'running' and busy.fence = leases.fence)`;
    return eb.exists(
      eb
        .selectFrom("sessions")
        .innerJoin("leases", "leases.replica", "sessions.replica")
        .select("leases.fence")
        .whereRef("sessions.key", "=", "turns.session")
        .where("leases.replica", "!=", replica)
        .where("leases.expires_at", ">", this.database.now)
        .where("leases.capacity", ">", load),
    );
  }
}

function isFirstInLane(eb: ExpressionBuilder<Tables, "turns">): Expression<SqlBool> {
  return eb.not(
    eb.exists(
      eb
        .selectFrom("turns as ahead")
        .select("ahead.seq")
        .whereRef("ahead.session", "=", "turns.session")
        .where("ahead.status", "in", ["queued", "running"])
        .whereRef("ahead.seq", "<", "turns.seq"),
    ),
  );
}

/** Reads the claimed turn's row, inside a transaction that has locked its session. */
export async function readClaimed(database: Database, transaction: Queries, claim: Claim): Promise<TurnRow> {
  const row = await transaction
    .selectFrom("turns")
    .selectAll()
    .where("id", "=", claim.turn.id)
    .where("status", "=", "running")
    .where(leaseHolds(database, claim.fence))
    .executeTakeFirst();
  if (!row) throw new LeaseLostError();
  return row;
}
