import { Refusal } from "../base/errors.ts";
import type { Retirement } from "../binding/decide.ts";
import type { Database } from "./database.ts";
import { isoTime, type Page } from "./page.ts";
import { lockSession, type SessionRow } from "./session-rows.ts";

export interface Session {
  key: string;
  createdAt: string;
  updatedAt: string;
  lastSeq: number;
  /** Entries up to this number came before the last reset. */
  resetSeq: number;
}

export interface SessionDetail extends Session {
  thread: {
    id: string | null;
    agent: string;
    replica: string;
    /** The thread has every entry up to this number, but for any that a turn reported as omitted. */
    seenSeq: number;
    /** Later entries that the thread wrote itself. */
    echoSeqs: number[];
    /** How many user and assistant entries it has missed. */
    unseen: number;
    /** Why the next turn will not use it, if that is already known. */
    retired: Retirement | null;
  } | null;
}

export interface SessionCursor {
  updatedAt: number;
  key: string;
}

export class SessionStore {
  constructor(private readonly database: Database) {}

  /** The most recently active first. */
  async list(limit: number, after?: SessionCursor): Promise<Page<Session>> {
    let query = this.database.db.selectFrom("sessions").selectAll();
    if (after) {
      query = query.where((eb) => eb(eb.refTuple("updated_at", "key"), "<", eb.tuple(after.updatedAt, after.key)));
    }
    const rows = await query
      .orderBy("updated_at", "desc")
      .orderBy("key", "desc")
      .limit(limit + 1)
      .execute();
    const last = rows.length > limit ? rows[limit - 1] : undefined;
    const next = last ? `${last.updated_at}.${Buffer.from(last.key).toString("base64url")}` : null;
    return { data: rows.slice(0, limit).map(toSession), next };
  }

  async get(key: string): Promise<SessionDetail | undefined> {
    const { db } = this.database;
    const row = await db.selectFrom("sessions").selectAll().where("key", "=", key).executeTakeFirst();
    if (!row) return undefined;
    const thread = await db
      .selectFrom("threads")
      .selectAll()
      .where("session", "=", key)
      .where("replica", "=", row.replica)
      .orderBy("id", "desc")
      .limit(1)
      .executeTakeFirst();
    if (!thread) return { ...toSession(row), thread: null };
    const later = db
      .selectFrom("entries")
      .where("session", "=", key)
      .where("conversation", "=", 1)
      .where("seq", ">", Math.max(row.reset_seq, thread.sent_seq ?? thread.seen_seq));
    const echoes = await later.select("seq").where("echo_of", "=", thread.id).orderBy("seq").execute();
    const { size } = await later.select(({ fn }) => fn.countAll<number>().as("size")).executeTakeFirstOrThrow();
    const { codex_id: id, agent, replica, seen_seq: seenSeq, retired } = thread;
    const echoSeqs = echoes.map(({ seq }) => seq);
    return {
      ...toSession(row),
      thread: { id, agent, replica, seenSeq, echoSeqs, unseen: size - echoes.length, retired },
    };
  }

  /** The next turn starts a new thread: after `rebind` with the history, after `reset` with none. */
  async unbind(key: string, reason: "rebind" | "reset"): Promise<void> {
    await this.database.db.transaction().execute(async (transaction) => {
      const session = await lockSession(transaction, key);
      const retire = transaction.updateTable("threads").set({ retired: reason }).where("session", "=", key);
      if (reason === "rebind") {
        // A rebind replaces any other reason, which under `reject` would not lift the rejection.
        await retire.where((eb) => eb("retired", "is", null).or("retired", "!=", "reset")).execute();
        return;
      }
      await retire.execute();
      await transaction
        .updateTable("sessions")
        .set({ reset_seq: session.last_seq, history_size: 0, replica: null })
        .where("key", "=", key)
        .execute();
    });
  }

  /** Removes all that is stored about the session. Its threads are left as orphans, for their replicas to delete. */
  async delete(key: string): Promise<void> {
    await this.database.db.transaction().execute(async (transaction) => {
      await lockSession(transaction, key);
      const open = await transaction
        .selectFrom("turns")
        .select(["id", "status"])
        .where("session", "=", key)
        .where("status", "in", ["queued", "running"])
        .limit(1)
        .executeTakeFirst();
      if (open) throw new Refusal("conflict", `Turn ${open.id} of the session is ${open.status}. Abort it first.`);
      for (const table of ["entries", "imported", "turns", "audit", "approvals", "deliveries", "events"] as const) {
        await transaction.deleteFrom(table).where("session", "=", key).execute();
      }
      await transaction.updateTable("threads").set({ session: null }).where("session", "=", key).execute();
      await transaction.deleteFrom("sessions").where("key", "=", key).execute();
    });
    this.database.bus.publish("orphans", null);
  }

  orphanedThreads(replica: string): Promise<{ id: number; codexId: string | null }[]> {
    return this.database.db
      .selectFrom("threads")
      .select(["id", "codex_id as codexId"])
      .where("session", "is", null)
      .where("replica", "=", replica)
      .execute();
  }

  async forgetThread(id: number): Promise<void> {
    await this.database.db.deleteFrom("threads").where("id", "=", id).execute();
  }
}

/** Reads a `next` of the session list. */
export function parseSessionCursor(cursor: string): SessionCursor {
  const [updatedAt, key = ""] = cursor.split(".");
  return { updatedAt: Number(updatedAt), key: Buffer.from(key, "base64url").toString() };
}

function toSession(row: SessionRow): Session {
  return {
    key: row.key,
    createdAt: isoTime(row.created_at),
    updatedAt: isoTime(row.updated_at),
    lastSeq: row.last_seq,
    resetSeq: row.reset_seq,
  };
}
