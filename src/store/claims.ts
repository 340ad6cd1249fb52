import { type Expression, type ExpressionBuilder, type SelectQueryBuilder, type SqlBool, sql } from "kysely";
import type { TurnRef } from "../turn/turn.ts";
import type { Database, Queries } from "./database.ts";
import { LeaseLostError, leaseHolds, RENEW_MS } from "./leases.ts";
import type { Tables } from "./tables.ts";
import { type TurnRow, toTurnRef } from "./turn-rows.ts";

/** A running turn, held under a lease. */
export interface Claim {
  turn: TurnRef;
  message: string;
  replica: string;
  fence: number;
  queuedAt: number;
  abortRequested: boolean;
}

export interface ClaimRequest {
  replica: string;
  fence: number;
  limit: number;
  /** Takes this session's turns wherever its thread is, and leaves every other's to another gateway. */
  onlySession?: string;
  /** Takes nothing while another replica offers to run turns. */
  lastResort?: boolean;
}

const CLAIMED = ["id", "session", "agent", "trace", "message", "created_at", "abort_requested"] as const;

export class ClaimStore {
  constructor(private readonly database: Database) {}

  /** Takes the oldest turns that are first in their session's lane. */
  async claim({ replica, fence, limit, onlySession, lastResort }: ClaimRequest): Promise<Claim[]> {
    const { db, now, shared } = this.database;
    let next = db
      .selectFrom("turns")
      .select("turns.seq")
      .where("turns.status", "=", "queued")
      .where(isFirstInLane)
      .orderBy("turns.seq")
      .limit(limit);
    if (onlySession !== undefined) next = next.where("turns.session", "=", onlySession);
    else if (shared) {
      next = next.where((eb) =>
        eb.not(lastResort ? this.#anotherMayRun(eb, replica) : this.#isBetterPlaced(eb, replica)),
      );
    }
    if (shared) next = next.forUpdate().skipLocked();
    // Codex gets nothing before the binding check has committed, so a claim that is lost is a turn that never began.
    const rows = await this.database.unflushed((held) =>
      held
        // Materialized, so that the limit and the row locks apply once whatever the plan.
        .with(
          (cte) => cte("next").materialized(),
          () => next,
        )
        .updateTable("turns")
        .set({ status: "running", fence, started_at: now })
        .where("seq", "in", (eb) => eb.selectFrom("next").select("next.seq"))
        .where(leaseHolds(this.database, fence))
        .returning(CLAIMED)
        .execute(),
    );
    return rows.map((row) => toClaim(row, replica, fence));
  }

  /** The lease's running turns but for `known`: those of a claim that was committed, and whose answer was lost. */
  async strays(replica: string, fence: number, known: string[]): Promise<Claim[]> {
    let query = this.database.db
      .selectFrom("turns")
      .select(CLAIMED)
      .where("status", "=", "running")
      .where("fence", "=", fence);
    if (known.length > 0) query = query.where("id", "not in", known);
    return (await query.execute()).map((row) => toClaim(row, replica, fence));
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

  /** Whether another gateway serves this session alone, or holds its thread and has room. */
  #isBetterPlaced(eb: ExpressionBuilder<Tables, "turns">, replica: string): Expression<SqlBool> {
    const load = sql<number>`(select count(*) from turns busy where busy.status = 'running' and busy.fence = leases.fence)`;
    const holder = sql<string>`(select replica from sessions where sessions.key = turns.session)`;
    return eb.exists(
      this.#others(eb, replica).where((other) =>
        other.or([
          other("leases.only_session", "is not", null),
          other("leases.replica", "=", holder).and("leases.capacity", ">", load),
        ]),
      ),
    );
  }

  /** An offer is as old as its last renewal, so a new turn also waits to hear from a replica that offered nothing. */
  #anotherMayRun(eb: ExpressionBuilder<Tables, "turns">, replica: string): Expression<SqlBool> {
    const isNew = sql<boolean>`turns.created_at > ${this.database.now} - ${sql.lit(2 * RENEW_MS)}`;
    return eb.exists(this.#others(eb, replica).where((other) => other("leases.capacity", ">", 0).or(isNew)));
  }

  /** The other live gateways that serve the turn's session. */
  #others(
    eb: ExpressionBuilder<Tables, "turns">,
    replica: string,
  ): SelectQueryBuilder<Tables, "turns" | "leases", object> {
    return eb
      .selectFrom("leases")
      .select("leases.fence")
      .where("leases.replica", "!=", replica)
      .where("leases.expires_at", ">", this.database.now)
      .where(sql<boolean>`coalesce(leases.only_session, turns.session) = turns.session`);
  }
}

function toClaim(row: Pick<TurnRow, (typeof CLAIMED)[number]>, replica: string, fence: number): Claim {
  const { message, created_at: queuedAt } = row;
  return { turn: toTurnRef(row), message, replica, fence, queuedAt, abortRequested: row.abort_requested === 1 };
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
