// SQLite runs on the event loop, so every read here follows an index and stops at a bound.
import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import { type RawBuilder, type Selectable, type SelectQueryBuilder, sql } from "kysely";
import type { EventType } from "../events.ts";
import type { Database } from "./database.ts";
import { isNotable, typeOf } from "./feed-kinds.ts";
import { isoTime, type Page } from "./page.ts";
import type { EventsTable, Tables } from "./tables.ts";

export interface NewFeedEvent {
  at: number;
  /** The event's kind, which begins with its type. */
  type: string;
  session: string | null;
  turnId: string | null;
  data: object;
}

export interface FeedEvent extends Omit<NewFeedEvent, "at"> {
  id: number;
  at: string;
  type: EventType;
  kind: string;
}

export interface FeedFilter {
  kinds?: readonly string[];
  session?: string;
  turn?: string;
  /** Epoch milliseconds. */
  since?: number;
}

export interface FeedCursor {
  at: number;
  seq: number;
}

export interface AffectedSession {
  session: string | null;
  count: number;
  notable: number;
  /** Its newest notable event, or else its newest. */
  latest: FeedEvent;
}

type Row = Selectable<EventsTable>;
type EventQuery = SelectQueryBuilder<Tables, "events", Row>;

export const SURVEYED_PER_KIND = 1000;
const LISTED_SESSIONS = 50;

export class FeedStore {
  constructor(private readonly database: Database) {}

  /** Leaves out the events of a session that has been deleted meanwhile, which would bring its key back. */
  async append(events: NewFeedEvent[]): Promise<void> {
    const rows = events.map(({ at, type, session, turnId, data }) => ({
      at,
      type,
      session,
      turn_id: turnId,
      data: JSON.stringify(data),
    }));
    await this.database.db.transaction().execute(async (transaction) => {
      // Ids must become visible in order, or a reader that resumes after one would skip another.
      await this.database.exclude(transaction, "feed");
      const named = [...new Set(rows.map(({ session }) => session ?? ""))];
      const known = await transaction.selectFrom("sessions").select("key").where("key", "in", named).execute();
      const keys = new Set<string | null>([null, ...known.map(({ key }) => key)]);
      const kept = rows.filter(({ session }) => keys.has(session));
      if (kept.length > 0) await transaction.insertInto("events").values(kept).execute();
    });
    this.database.bus.publish("feed", null);
  }

  async latestId(): Promise<number> {
    return (await this.#all().orderBy("seq", "desc").limit(1).executeTakeFirst())?.seq ?? 0;
  }

  /** The events stored after `id`, oldest first. */
  async after(id: number, limit: number): Promise<FeedEvent[]> {
    return (await this.#all().where("seq", ">", id).orderBy("seq").limit(limit).execute()).map(toFeedEvent);
  }

  /** Newest first. */
  async history(filter: FeedFilter, limit: number, before?: FeedCursor): Promise<Page<FeedEvent>> {
    const runs = await this.#runs(filter, limit + 1, before);
    const rows = runs.length === 1 ? runs.flat() : runs.flat().sort(newestFirst);
    const last = rows.length > limit ? rows[limit - 1] : undefined;
    return { data: rows.slice(0, limit).map(toFeedEvent), next: last ? `${last.at}.${last.seq}` : null };
  }

  /** The sessions that the events belong to, the most troubled first. `partial` says that older ones went unread. */
  async affected(filter: FeedFilter): Promise<{ data: AffectedSession[]; total: number; partial: boolean }> {
    const runs = await this.#runs(filter, SURVEYED_PER_KIND);
    const tallies = new Map<string | null, Omit<AffectedSession, "latest"> & { row: Row }>();
    for (const row of runs.flat().sort(newestFirst)) {
      const tally = tallies.get(row.session) ?? { session: row.session, count: 0, notable: 0, row };
      tallies.set(row.session, tally);
      tally.count++;
      if (isNotable(row.type) && ++tally.notable === 1) tally.row = row;
    }
    const worst = [...tallies.values()].sort((a, b) => b.notable - a.notable || b.count - a.count);
    return {
      data: worst.slice(0, LISTED_SESSIONS).map(({ row, ...tally }) => ({ ...tally, latest: toFeedEvent(row) })),
      total: tallies.size,
      partial: runs.some((rows) => rows.length === SURVEYED_PER_KIND),
    };
  }

  /** For each kind that occurred, how often in each span between two neighbouring `edges`. */
  async counts(kinds: readonly string[], edges: number[]): Promise<Record<string, number[]>> {
    const counts: Record<string, number[]> = {};
    for (const [index, end] of edges.slice(1).entries()) {
      const rows = await this.database.db
        .selectFrom("events")
        .select(({ fn }) => ["type", fn.countAll<number>().as("size")])
        .where("type", "in", kinds)
        .where("at", ">=", edges[index] ?? end)
        .where("at", "<", end)
        .groupBy("type")
        .execute();
      for (const { type, size } of rows) {
        counts[type] ??= new Array<number>(edges.length - 1).fill(0);
        counts[type][index] = size;
      }
      await nextTurnOfLoop();
    }
    return counts;
  }

  /** The newest matches of each index range that the filter covers. One query over them all would sort every match. */
  async #runs(filter: FeedFilter, limit: number, before?: FeedCursor): Promise<Row[][]> {
    const { kinds, session, turn, since = 0 } = filter;
    const runs: Row[][] = [];
    if (turn !== undefined || (session !== undefined && !kinds?.every(isNotable))) {
      let query = this.#all();
      if (turn !== undefined) query = query.where("turn_id", "=", turn);
      if (session !== undefined) query = query.where(turn ? unindexed("session") : "session", "=", session);
      if (kinds) query = query.where(unindexed("type"), "in", kinds);
      if (before) query = query.where("seq", "<", before.seq);
      // In the query, `since` would have it read on to the session's first event.
      return [(await query.orderBy("seq", "desc").limit(limit).execute()).filter(({ at }) => at >= since)];
    }
    let query = this.#all().where("at", ">=", since);
    if (session !== undefined) query = query.where(unindexed("session"), "=", session);
    if (before) {
      query = query
        .where("at", "<=", before.at)
        .where((eb) => eb.or([eb("at", "<", before.at), eb("seq", "<", before.seq)]));
    }
    for (const range of kinds?.map((kind) => query.where("type", "=", kind)) ?? [query]) {
      runs.push(await range.orderBy("at", "desc").orderBy("seq", "desc").limit(limit).execute());
      await nextTurnOfLoop();
    }
    return runs;
  }

  #all(): EventQuery {
    return this.database.db.selectFrom("events").selectAll();
  }
}

/** The column, in a form for which neither database will pick its index over the better one. */
function unindexed(column: "type" | "session"): RawBuilder<string> {
  return sql<string>`(${sql.ref(column)} || '')`;
}

function newestFirst(a: Row, b: Row): number {
  return b.at - a.at || b.seq - a.seq;
}

function toFeedEvent({ seq, at, type: kind, session, turn_id, data }: Row): FeedEvent {
  return { id: seq, at: isoTime(at), type: typeOf(kind), kind, session, turnId: turn_id, data: JSON.parse(data) };
}
