import type { Selectable } from "kysely";
import type { Database } from "./database.ts";
import { isoTime, type Page, type PageRequest, readPage } from "./page.ts";
import type { EventsTable } from "./tables.ts";

export interface NewFeedEvent {
  at: number;
  type: string;
  session: string | null;
  turnId: string | null;
  data: object;
}

export interface FeedEvent extends Omit<NewFeedEvent, "at"> {
  id: number;
  at: string;
}

export class FeedStore {
  constructor(private readonly database: Database) {}

  async append(events: NewFeedEvent[]): Promise<void> {
    await this.database.db.transaction().execute(async (transaction) => {
      // Ids must become visible in order, or a reader that resumes after one would skip another.
      await this.database.exclude(transaction, "feed");
      await transaction
        .insertInto("events")
        .values(events.map(({ turnId, data, ...rest }) => ({ ...rest, turn_id: turnId, data: JSON.stringify(data) })))
        .execute();
    });
    this.database.bus.publish("feed", null);
  }

  list(page: PageRequest): Promise<Page<FeedEvent>> {
    return readPage(this.database.db.selectFrom("events").selectAll(), page, toFeedEvent);
  }
}

function toFeedEvent({ seq, at, type, session, turn_id, data }: Selectable<EventsTable>): FeedEvent {
  return { id: seq, at: isoTime(at), type, session, turnId: turn_id, data: JSON.parse(data) };
}
