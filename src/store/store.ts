// The database is the truth: nothing is acknowledged before it is committed here.
import type { Config } from "../config/schema.ts";
import { ApprovalStore } from "./approvals.ts";
import { AuditStore } from "./audit.ts";
import { BindingStore } from "./bindings.ts";
import type { Bus } from "./bus.ts";
import { ClaimStore } from "./claims.ts";
import type { Database } from "./database.ts";
import { EndingStore } from "./endings.ts";
import { FeedStore } from "./feed.ts";
import { ImportStore } from "./imports.ts";
import { LeaseStore } from "./leases.ts";
import { openDatabase } from "./open.ts";
import { OutboxStore } from "./outbox.ts";
import { RetentionStore } from "./retention.ts";
import { SessionStore } from "./sessions.ts";
import { TranscriptStore } from "./transcript.ts";
import { TurnStore } from "./turns.ts";

export interface Store {
  bus: Bus;
  sessions: SessionStore;
  transcript: TranscriptStore;
  imports: ImportStore;
  turns: TurnStore;
  leases: LeaseStore;
  claims: ClaimStore;
  bindings: BindingStore;
  endings: EndingStore;
  audit: AuditStore;
  approvals: ApprovalStore;
  outbox: OutboxStore;
  feed: FeedStore;
  retention: RetentionStore;
  isOutage(error: unknown): boolean;
  close(): Promise<void>;
}

export async function openStore(config: Pick<Config, "dataDir" | "database" | "delivery">): Promise<Store> {
  return createStore(await openDatabase(config), config.delivery.webhook !== undefined);
}

export function createStore(database: Database, delivers: boolean): Store {
  const outbox = new OutboxStore(database, delivers);
  return {
    bus: database.bus,
    sessions: new SessionStore(database),
    transcript: new TranscriptStore(database),
    imports: new ImportStore(database),
    turns: new TurnStore(database),
    leases: new LeaseStore(database),
    claims: new ClaimStore(database),
    bindings: new BindingStore(database),
    endings: new EndingStore(database, outbox),
    audit: new AuditStore(database),
    approvals: new ApprovalStore(database),
    outbox,
    feed: new FeedStore(database),
    retention: new RetentionStore(database),
    isOutage: database.isOutage,
    close: database.close,
  };
}
