import type { Kysely, RawBuilder } from "kysely";
import type { Bus } from "./bus.ts";
import type { Tables } from "./tables.ts";

export type Dialect = "sqlite" | "postgres";

/** A connection, or a transaction on it. */
export type Queries = Kysely<Tables>;

export interface Sharing {
  /** A connection for leases alone, so that a renewal never waits behind other queries. */
  leaseDb: Queries;
  /** If this is its last statement, `transaction` cannot commit once the lease has passed. False if it has. */
  limitToLease(transaction: Queries, fence: number): Promise<boolean>;
}

/** All that differs between SQLite and PostgreSQL. Every query in this folder runs on both. */
export interface Database {
  dialect: Dialect;
  db: Queries;
  /** The database's own clock, in epoch milliseconds. */
  now: RawBuilder<number>;
  /** How long a lease lasts without renewal. */
  leaseMs: number;
  bus: Bus;
  /** Present if other replicas may use the database too. */
  shared?: Sharing;
  /**
   * For writes on which nothing is acknowledged, and which need not wait for the disk. A power cut can lose them,
   * but never once a later commit has been flushed.
   */
  unflushed<T>(write: (db: Queries) => Promise<T>): Promise<T>;
  /** Until `transaction` ends, no other that asks for `name` goes on. */
  exclude(transaction: Queries, name: string): Promise<void>;
  /** Whether `error` says that the database cannot serve now (full, locked, down), and not that a query is wrong. */
  isOutage(error: unknown): boolean;
  close(): Promise<void>;
}
