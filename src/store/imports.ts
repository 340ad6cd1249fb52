import type { NewEntry } from "../transcript/entry.ts";
import type { Database } from "./database.ts";
import { appendEntries, lockSession } from "./session-rows.ts";

export interface ImportedEntry extends NewEntry {
  /** The same each time that this message is imported. */
  sourceId: string;
}

export class ImportStore {
  constructor(private readonly database: Database) {}

  /** Appends the entries that the session has not imported before, and gives their source ids. */
  append(key: string, entries: ImportedEntry[]): Promise<Set<string>> {
    return this.database.db.transaction().execute(async (transaction) => {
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
    });
  }
}
