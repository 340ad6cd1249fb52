import { Kysely, PostgresDialect, type PostgresPoolClient } from "kysely";
import pg from "pg";
import { ignore } from "../../base/async.ts";
import type { Queries } from "../database.ts";
import type { Tables } from "../tables.ts";
import { toStoreError } from "./errors.ts";
import { escapeText, unescapeText } from "./text.ts";

export interface PoolOptions {
  size: number;
  /** How long a statement may take, waits for locks included. 0 sets no limit. */
  statementMs: number;
}

/** The server ends a transaction whose client has been silent this long, so a frozen replica's locks go before its lease. */
export const SILENT_CLIENT_MS = 10_000;
const CONNECT_MS = 5000;
// The server's own timeout comes first, if the server can be reached.
const ANSWER_MARGIN_MS = 2000;

/** A pool whose every failure reaches a caller as a rejected query, within a known time. */
export class Pool {
  readonly #pool: pg.Pool;
  readonly #configured = new WeakSet<pg.PoolClient>();

  constructor(
    url: string,
    private readonly options: PoolOptions,
  ) {
    this.#pool = new pg.Pool({
      connectionString: url,
      fallback_application_name: "turnkeeper",
      max: options.size,
      connectionTimeoutMillis: CONNECT_MS,
      idleTimeoutMillis: 60_000,
      keepAlive: true,
      types: columnTypes(),
    });
    // A broken client leaves the pool by itself. Unheard, its error would end the process.
    this.#pool.on("error", ignore).on("connect", (client) => client.on("error", ignore));
  }

  async connect(): Promise<Connection> {
    const { statementMs } = this.options;
    const client = await this.#pool.connect().catch((error) => Promise.reject(toStoreError(error)));
    const connection = new Connection(client, statementMs && statementMs + ANSWER_MARGIN_MS);
    if (this.#configured.has(client)) return connection;
    try {
      await connection.query(`
        set statement_timeout = ${statementMs};
        set idle_in_transaction_session_timeout = ${SILENT_CLIENT_MS};
        set tcp_user_timeout = ${SILENT_CLIENT_MS};
        set default_transaction_isolation = 'read committed';
        set jit = off`);
    } catch (error) {
      connection.release(true);
      throw error;
    }
    this.#configured.add(client);
    return connection;
  }

  end(): Promise<void> {
    return this.#pool.end();
  }
}

/** A client, from being taken out of the pool until it is released. */
export class Connection {
  #lost = false;

  constructor(
    readonly client: pg.PoolClient,
    private readonly answerMs: number,
  ) {}

  async query(text: string, parameters: readonly unknown[] = []): Promise<pg.QueryResult> {
    const values = parameters.map((value) => (typeof value === "string" ? escapeText(value) : value));
    const timer = this.answerMs > 0 ? setTimeout(() => this.#hangUp(), this.answerMs) : undefined;
    try {
      return await this.client.query(text, values);
    } catch (error) {
      // The server is about to close this connection, or a failover has left it on a standby.
      if (error instanceof pg.DatabaseError && /^(57P|25P03|25006)/.test(error.code ?? "")) this.#lost = true;
      throw toStoreError(error);
    } finally {
      clearTimeout(timer);
    }
  }

  release(discard = false): void {
    this.client.release(discard || this.#lost);
  }

  #hangUp(): void {
    this.client.connection.stream.destroy(new Error(`PostgreSQL gave no answer within ${this.answerMs} ms`));
  }
}

export function queriesOn(url: string, options: PoolOptions): Queries {
  const pool = new Pool(url, options);
  // Kysely's type also asks for cursors, which nothing here uses.
  const connect = async (): Promise<PostgresPoolClient> => (await pool.connect()) as unknown as PostgresPoolClient;
  return new Kysely<Tables>({ dialect: new PostgresDialect({ pool: { connect, end: () => pool.end() } }) });
}

/** Columns read as they do from SQLite. Every count, time and sequence number fits a double. */
function columnTypes(): pg.CustomTypesConfig {
  const { INT8, NUMERIC, TEXT } = pg.types.builtins;
  const types = new pg.TypeOverrides();
  types.setTypeParser(INT8, Number);
  types.setTypeParser(NUMERIC, Number);
  types.setTypeParser(TEXT, unescapeText);
  return types;
}
