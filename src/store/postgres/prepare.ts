import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "kysely";
import { messageOf, SetupError } from "../../base/errors.ts";
import type { Queries } from "../database.ts";
import { migrate } from "../migrate.ts";
import { describeDatabase } from "./address.ts";
import { OutageError } from "./errors.ts";
import { queriesOn, SILENT_CLIENT_MS } from "./pool.ts";

// Enough for a server that is starting beside us. Past that, the operator should hear of it.
const WAIT_MS = 10_000;
const RETRY_MS = 500;

/** Waits briefly for the server, and brings the schema up to date. Any number of replicas may do so at once. */
export async function prepareDatabase(url: string): Promise<void> {
  const name = describeDatabase(url);
  for (const deadline = performance.now() + WAIT_MS; ; await sleep(RETRY_MS)) {
    // One connection, which holds the lock until it is closed.
    const db = queriesOn(url, { size: 1, statementMs: 0 });
    try {
      await checkEncoding(db);
      await sql`set idle_session_timeout = ${sql.lit(SILENT_CLIENT_MS)}`.execute(db);
      // Kysely's own lock comes only after it has created its tables.
      await sql`select pg_advisory_lock(hashtext('migrations'))`.execute(db);
      return await migrate({ db, dialect: "postgres" });
    } catch (error) {
      if (error instanceof SetupError) throw error;
      if (error instanceof OutageError && performance.now() < deadline) continue;
      throw new SetupError(`Cannot open the PostgreSQL database ${name}: ${messageOf(error)}`);
    } finally {
      await db.destroy();
    }
  }
}

async function checkEncoding(db: Queries): Promise<void> {
  const { rows } = await sql<{ server_encoding: string }>`show server_encoding`.execute(db);
  const encoding = rows[0]?.server_encoding;
  // SQL_ASCII stores whatever bytes it is given.
  if (encoding !== "UTF8" && encoding !== "SQL_ASCII") {
    throw new Error(`its encoding is ${encoding}, which cannot hold every message. Create it with ENCODING 'UTF8'.`);
  }
}
