import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import type { Selectable } from "kysely";
import { Refusal } from "../base/errors.ts";
import { type Entry, isConversation, type NewEntry, type PortableEntry } from "../transcript/entry.ts";
import { readBoundedPage } from "./bounded-page.ts";
import { refuseResending } from "./chats.ts";
import type { Database, Queries } from "./database.ts";
import { rememberRemoved } from "./imports.ts";
import { isoTime, type Page, type PageRequest } from "./page.ts";
import { appendEntries, lockSession, type SessionRow } from "./session-rows.ts";
import type { EntriesTable } from "./tables.ts";

type EntryRow = Selectable<EntriesTable>;

const EXPORT_ROWS = 500;
const EXPORT_BOUND = { columns: ["text"], bytes: 2 ** 20 };

export interface PostedEntry extends Omit<Entry, "seq"> {
  /** Null for the echo of a prompt that is not in the transcript. */
  seq: number | null;
  /** True when the entry only repeated one of our turns, and nothing was added. */
  echo: boolean;
}

export class TranscriptStore {
  constructor(private readonly database: Database) {}

  list(session: string, page: PageRequest): Promise<Page<Entry>> {
    const entries = this.database.db.selectFrom("entries").selectAll().where("session", "=", session);
    return readBoundedPage(entries, page, { columns: ["text"] }, toEntry);
  }

  /** The whole transcript as it is now, oldest first, in pages of bounded size. */
  async read(key: string): Promise<AsyncGenerator<PortableEntry[]> | undefined> {
    const session = await this.database.db.selectFrom("sessions").selectAll().where("key", "=", key).executeTakeFirst();
    return session && this.#pages(session);
  }

  post(key: string, entry: NewEntry): Promise<PostedEntry> {
    return this.database.db.transaction().execute(async (transaction) => {
      const session = await lockSession(transaction, key);
      const { role, text, author = null, turnId = null, timestamp = Date.now() } = entry;
      const echo = turnId === null ? undefined : await findEcho(transaction, key, turnId, text);
      const seq = echo ? echo.seq : await appendEntries(transaction, session, [{ ...entry, timestamp }]);
      return { seq, role, text, author, timestamp: isoTime(timestamp), turnId, echo: echo !== undefined };
    });
  }

  edit(key: string, seq: number, text: string): Promise<Entry> {
    return this.#change(key, seq, async (transaction, session, row) => {
      if (text !== row.text) {
        await transaction
          .updateTable("entries")
          .set({ text })
          .where("session", "=", key)
          .where("seq", "=", seq)
          .execute();
        await withdraw(transaction, session, row);
      }
      return toEntry({ ...row, text });
    });
  }

  delete(key: string, seq: number): Promise<void> {
    return this.#change(key, seq, async (transaction, session, row) => {
      await transaction.deleteFrom("entries").where("session", "=", key).where("seq", "=", seq).execute();
      await withdraw(transaction, session, row);
      if (!isInHistory(session, row)) return;
      await transaction
        .updateTable("sessions")
        .set({ history_size: session.history_size - 1 })
        .where("key", "=", key)
        .execute();
    });
  }

  async *#pages(session: SessionRow): AsyncGenerator<PortableEntry[]> {
    const entries = this.database.db
      .selectFrom("entries")
      .selectAll()
      .where("session", "=", session.key)
      .where("seq", "<=", session.last_seq);
    for (let cursor: string | null = "0"; cursor !== null; ) {
      const page: PageRequest = { limit: EXPORT_ROWS, order: "asc", cursor };
      const { data, next } = await readBoundedPage(entries, page, EXPORT_BOUND, (row) => toPortableEntry(session, row));
      yield data;
      cursor = next;
      // SQLite answers without ever giving the event loop a turn.
      await nextTurnOfLoop();
    }
  }

  #change<T>(
    key: string,
    seq: number,
    change: (transaction: Queries, session: SessionRow, row: EntryRow) => Promise<T>,
  ): Promise<T> {
    return this.database.db.transaction().execute(async (transaction) => {
      const session = await lockSession(transaction, key);
      const row = await transaction
        .selectFrom("entries")
        .selectAll()
        .where("session", "=", key)
        .where("seq", "=", seq)
        .executeTakeFirst();
      if (!row) throw new Refusal("not_found", `The session has no message ${seq}.`);
      return change(transaction, session, row);
    });
  }
}

/** Finds what `text` repeats of one of the session's turns. Channels trim what they mirror. */
async function findEcho(
  transaction: Queries,
  session: string,
  turnId: string,
  text: string,
): Promise<{ seq: number | null } | undefined> {
  const turn = await transaction
    .selectFrom("turns")
    .select(["message", "assistant_texts", "prompt_seq"])
    .where("id", "=", turnId)
    .where("session", "=", session)
    .executeTakeFirst();
  if (!turn) return undefined;
  const repeats = (original: string): boolean => original.trim() === text.trim();
  if (repeats(turn.message)) return { seq: turn.prompt_seq };
  const written = await transaction
    .selectFrom("entries")
    .select(["seq", "text"])
    .where("turn_id", "=", turnId)
    .where("echo_of", "is not", null)
    .execute();
  const entry = written.find((row) => repeats(row.text));
  return entry ?? ((JSON.parse(turn.assistant_texts) as string[]).some(repeats) ? { seq: null } : undefined);
}

/** Keeps an entry's old text from the model: no thread that holds it is used again, and no import or client brings it back. */
async function withdraw(transaction: Queries, session: SessionRow, row: EntryRow): Promise<void> {
  await rememberRemoved(transaction, row);
  await refuseResending(transaction, row.session, row);
  if (!isInHistory(session, row)) return;
  await transaction
    .updateTable("threads")
    .set({ retired: "edited" })
    .where("session", "=", session.key)
    .where("retired", "is", null)
    .where((eb) => eb.or([eb("seen_seq", ">=", row.seq), eb("sent_seq", ">=", row.seq), eb("id", "=", row.echo_of)]))
    .execute();
}

function isInHistory(session: SessionRow, row: EntryRow): boolean {
  return row.conversation === 1 && row.seq > session.reset_seq;
}

function toPortableEntry(session: SessionRow, row: EntryRow): PortableEntry {
  const { role, text, author, timestamp, turn_id: turnId } = row;
  return { role, text, author, timestamp, turnId, beforeReset: isConversation(role) && !isInHistory(session, row) };
}

export function toEntry({ seq, role, text, author, timestamp, turn_id }: EntryRow): Entry {
  return { seq, role, text, author, timestamp: isoTime(timestamp), turnId: turn_id };
}
