// The database is the truth: nothing is acknowledged before it is committed here. This folder has queries, and no rules.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../config/schema.ts";
import { ApprovalStore } from "./approvals.ts";
import { AuditStore } from "./audit.ts";
import { CheckoutStore } from "./checkouts.ts";
import { ClaimStore } from "./claims.ts";
import type { Database } from "./database.ts";
import { FeedStore } from "./feed.ts";
import { FileStore } from "./files.ts";
import { LeaseStore } from "./leases.ts";
import { migrate } from "./migrate.ts";
import { OutboxStore } from "./outbox.ts";
import { RecordStore } from "./record.ts";
import { RetentionStore } from "./retention.ts";
import { SessionStore } from "./sessions.ts";
import { openSqlite, SQLITE_FILE } from "./sqlite.ts";
import { SteerStore } from "./steers.ts";
import { ThreadStore } from "./threads.ts";
import { TurnStore } from "./turns.ts";
import { UsageStore } from "./usage.ts";

/** How long a write that an outage has stopped waits before it is tried again. */
export const STORE_RETRY_MS = 500;

export interface Store extends Pick<Database, "shared" | "isOutage" | "erase" | "warnings" | "close"> {
  sessions: SessionStore;
  turns: TurnStore;
  steers: SteerStore;
  files: FileStore;
  threads: ThreadStore;
  checkouts: CheckoutStore;
  leases: LeaseStore;
  claims: ClaimStore;
  audit: AuditStore;
  approvals: ApprovalStore;
  outbox: OutboxStore;
  feed: FeedStore;
  record: RecordStore;
  usage: UsageStore;
  retention: RetentionStore;
}

export async function openStore(config: Pick<Config, "dataDir" | "database">, leaseMs?: number): Promise<Store> {
  return createStore(await openDatabase(config, leaseMs));
}

export function createStore(database: Database): Store {
  return {
    ...database,
    sessions: new SessionStore(database),
    turns: new TurnStore(database),
    steers: new SteerStore(database),
    files: new FileStore(database),
    threads: new ThreadStore(database),
    checkouts: new CheckoutStore(database),
    leases: new LeaseStore(database),
    claims: new ClaimStore(database),
    audit: new AuditStore(database),
    approvals: new ApprovalStore(database),
    outbox: new OutboxStore(database),
    usage: new UsageStore(database),
    feed: new FeedStore(database),
    record: new RecordStore(database),
    retention: new RetentionStore(database),
  };
}

/** Opens the configured database and brings its schema up to date. */
export async function openDatabase(config: Pick<Config, "dataDir" | "database">, leaseMs?: number): Promise<Database> {
  mkdirSync(config.dataDir, { recursive: true, mode: 0o700 });
  if (config.database !== undefined) return (await import("./postgres/open.ts")).openPostgres(config.database, leaseMs);
  const database = openSqlite(join(config.dataDir, SQLITE_FILE));
  try {
    await migrate(database);
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}
