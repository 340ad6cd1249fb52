import { setTimeout as sleep } from "node:timers/promises";
import type { Selectable } from "kysely";
import type { PortableEntry } from "../transcript/entry.ts";
import { digestOf } from "../transcript/identity.ts";
import type { Database, Queries } from "./database.ts";
import { appendEntries, lockSession } from "./session-rows.ts";
import type { EntriesTable } from "./tables.ts";

export interface ImportedEntry extends PortableEntry {
  /** The same each time that this message is imported. */
  sourceId: string;
}

const REMOVED = "removed:";
const ATTEMPTS = 5;
const RETRY_MS = 100;

export class ImportStore {
  constructor(private readonly database: Database) {}

  /** Appends, in one transaction, the entries that the session has not imported before, and gives their source ids. */
  async append(key: string, entries: ImportedEntry[]): Promise<Set<string>> {
    for (let attempt = 1; ; attempt++) {
      try {
        const start = performance.now();
        const fresh = await this.database.db.transaction().execute((queries) => appendNew(queries, key, entries));
        // Those who wait for SQLite's one write lock poll for it and have no queue, so it is left free half the time.
        if (this.database.dialect === "sqlite") await sleep(performance.now() - start);
        return fresh;
      } catch (error) {
        if (attempt === ATTEMPTS || !this.database.isOutage(error)) throw error;
        await sleep(RETRY_MS);
      }
    }
  }

  /** What `append` would give, with nothing stored. */
  async preview(key: string, entries: ImportedEntry[]): Promise<Set<string>> {
    const fresh = new Set(entries.map(({ sourceId }) => sourceId));
    const known = await this.database.db
      .selectFrom("imported")
      .select("source_id")
      .where("session", "=", key)
      .where("source_id", "in", [...fresh])
      .execute();
    for (const row of known) fresh.delete(row.source_id);
    return fresh;
  }

  /** A digest for each message that was deleted from the session, and for each text that an edit replaced. */
  async removed(key: string): Promise<string[]> {
    const rows = await this.database.db
      .selectFrom("imported")
      .select("source_id")
      .where("session", "=", key)
      .where("source_id", "like", `${REMOVED}%`)
      .execute();
    return rows.map((row) => row.source_id.split(":")[1] ?? "");
  }
}

export async function rememberRemoved(transaction: Queries, row: Selectable<EntriesTable>): Promise<void> {
  await transaction
    .insertInto("imported")
    .values({ session: row.session, source_id: `${REMOVED}${digestOf(row)}:${row.seq}` })
    .onConflict((conflict) => conflict.doNothing())
    .execute();
}

async function appendNew(transaction: Queries, key: string, entries: ImportedEntry[]): Promise<Set<string>> {
  const session = await lockSession(transaction, key);
  const rows = await transaction
    .insertInto("imported")
    .values(entries.map(({ sourceId }) => ({ session: key, source_id: sourceId })))
    .onConflict((conflict) => conflict.doNothing())
    .returning("source_id")
    .execute();
  const fresh = new Set(rows.map((row) => row.source_id));
  const added = entries.filter(({ sourceId }) => fresh.has(sourceId));
  await appendEntries(transaction, session, added);
  return fresh;
}
