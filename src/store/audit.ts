import type { Selectable } from "kysely";
import type { ToolParams } from "../policy/policy.ts";
import { readBoundedPage } from "./bounded-page.ts";
import type { Database, Queries } from "./database.ts";
import { commitUnderLease, LeaseLostError, leaseHolds } from "./leases.ts";
import { isoTime, type Page, type PageRequest } from "./page.ts";
import type { AuditTable } from "./tables.ts";

export interface Decision {
  /** Both are null for a callback that belongs to no known turn. */
  session: string | null;
  turnId: string | null;
  toolCallId: string;
  toolName: string;
  params: ToolParams;
  action: "allow" | "deny";
  rule: string;
  reason: string;
  late: boolean;
}

export interface AuditRow extends Decision {
  at: string;
}

export interface AuditFilter {
  session?: string;
  turn?: string;
  action?: "allow" | "deny";
  since?: number;
  until?: number;
}

export class AuditStore {
  constructor(private readonly database: Database) {}

  /** With a fence, the row is stored only while that lease holds. Every allow is stored that way. */
  async record(decision: Decision, fence?: number): Promise<void> {
    if (fence === undefined) return insertDecision(this.database.db, decision);
    await this.database.db.transaction().execute(async (transaction) => {
      const held = await transaction
        .selectNoFrom((eb) => eb.lit(1).as("held"))
        .where(leaseHolds(this.database, fence))
        .executeTakeFirst();
      if (!held) throw new LeaseLostError();
      await insertDecision(transaction, decision);
      await commitUnderLease(this.database, transaction, fence);
    });
  }

  list({ session, turn, action, since, until }: AuditFilter, page: PageRequest): Promise<Page<AuditRow>> {
    let query = this.database.db.selectFrom("audit").selectAll();
    if (session !== undefined) query = query.where("session", "=", session);
    if (turn !== undefined) query = query.where("turn_id", "=", turn);
    if (action !== undefined) query = query.where("action", "=", action);
    if (since !== undefined) query = query.where("at", ">=", since);
    if (until !== undefined) query = query.where("at", "<", until);
    return readBoundedPage(query, page, { columns: ["params"] }, toAuditRow);
  }
}

export async function insertDecision(queries: Queries, decision: Decision): Promise<void> {
  const { session, action, rule, reason } = decision;
  await queries
    .insertInto("audit")
    .values({
      session,
      turn_id: decision.turnId,
      tool_call_id: decision.toolCallId,
      tool_name: decision.toolName,
      params: JSON.stringify(decision.params),
      action,
      rule,
      reason,
      late: decision.late ? 1 : 0,
      at: Date.now(),
    })
    .execute();
}

function toAuditRow(row: Selectable<AuditTable>): AuditRow {
  const { session, action, rule, reason } = row;
  return {
    session,
    turnId: row.turn_id,
    toolCallId: row.tool_call_id,
    toolName: row.tool_name,
    params: JSON.parse(row.params),
    action,
    rule,
    reason,
    late: row.late === 1,
    at: isoTime(row.at),
  };
}
