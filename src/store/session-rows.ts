// The two writes that every change to a session is built from.
import type { Selectable } from "kysely";
import { isConversation, type PortableEntry } from "../transcript/entry.ts";
import type { Queries } from "./database.ts";
import { Prepared, type Slots } from "./prepared.ts";
import type { EntriesTable, SessionsTable } from "./tables.ts";

export type SessionRow = Selectable<SessionsTable>;

export interface EntryToAppend extends PortableEntry {
  /** The thread that wrote it. */
  echoOf?: number | null;
}

// Far below either database's limit on bound values.
const ROWS_PER_INSERT = 500;

const upsertSession = new Prepared((db, { key, now }: Slots<{ key: string; now: number }>) =>
  db
    .insertInto("sessions")
    .values({ key, created_at: now, updated_at: now })
    .onConflict((conflict) => conflict.column("key").doUpdateSet({ updated_at: now }))
    .returningAll(),
);

const insertEntry = new Prepared((db, entry: Slots<EntriesTable>) => db.insertInto("entries").values(entry));

const updateCounts = new Prepared((db, { key, last_seq, history_size }: Slots<SessionRow>) =>
  db.updateTable("sessions").set({ last_seq, history_size }).where("key", "=", key),
);

/** Creates the session if need be, and locks it. Every transaction that changes a session takes this lock first. */
export function lockSession(transaction: Queries, key: string): Promise<SessionRow> {
  return upsertSession.one(transaction, { key, now: Date.now() });
}

/** Appends to a locked session, keeping `session` up to date. Returns the last entry's number. */
export async function appendEntries(
  transaction: Queries,
  session: SessionRow,
  entries: EntryToAppend[],
): Promise<number> {
  const rows = entries.map((entry, index) => ({
    session: session.key,
    seq: session.last_seq + index + 1,
    role: entry.role,
    text: entry.text,
    author: entry.author ?? null,
    timestamp: entry.timestamp ?? Date.now(),
    turn_id: entry.turnId ?? null,
    echo_of: entry.echoOf ?? null,
    conversation: isConversation(entry.role) && !entry.beforeReset ? (1 as const) : (0 as const),
  }));
  await insertEntries(transaction, rows);
  session.last_seq += rows.length;
  session.history_size += rows.filter((row) => row.conversation).length;
  await updateCounts.run(transaction, session);
  return session.last_seq;
}

async function insertEntries(transaction: Queries, rows: EntriesTable[]): Promise<void> {
  if (rows[0] && rows.length === 1) return insertEntry.run(transaction, rows[0]);
  for (let start = 0; start < rows.length; start += ROWS_PER_INSERT) {
    await transaction
      .insertInto("entries")
      .values(rows.slice(start, start + ROWS_PER_INSERT))
      .execute();
  }
}
