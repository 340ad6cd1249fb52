import { existsSync, mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { messageOf, SetupError } from "../base/errors.ts";
import { lockDataDir } from "./data-dir.ts";
import { migrate } from "./migrate.ts";
import { openSqlite, SQLITE_FILE } from "./sqlite.ts";

const RESTORED = "The store was restored from a backup made before this turn ended. The turn may have run since.";

/** Copies the store as it stands at one moment. It takes no write lock, so a running gateway goes on. */
export function backUpSqlite(dataDir: string, target: string): void {
  if (existsSync(target)) throw new SetupError(`${target} exists already. Name a new file.`);
  const partial = `${target}.partial`;
  snapshot(join(dataDir, SQLITE_FILE), partial);
  renameSync(partial, target);
}

/** Gives the name under which the store that was there has been kept, if there was one. */
export async function restoreSqlite(backup: string, dataDir: string): Promise<string | undefined> {
  mkdirSync(dataDir, { recursive: true, mode: 0o700 });
  const lock = lockDataDir(dataDir);
  const store = join(dataDir, SQLITE_FILE);
  const partial = `${store}.partial`;
  try {
    snapshot(backup, partial);
    await prepareRestored(partial);
    const replaced = existsSync(store) ? `${store}.replaced-${Date.now()}` : undefined;
    for (const suffix of ["", "-wal", "-shm"]) {
      if (existsSync(store + suffix)) renameSync(store + suffix, (replaced ?? `${store}.stray`) + suffix);
    }
    renameSync(partial, store);
    return replaced;
  } finally {
    rmSync(partial, { force: true });
    lock.release();
  }
}

function snapshot(source: string, target: string): void {
  let connection: Sqlite.Database | undefined;
  try {
    rmSync(target, { force: true });
    connection = new Sqlite(source, { fileMustExist: true });
    if (!connection.prepare("select 1 from sqlite_schema where name = 'kysely_migration'").get()) {
      throw new Error("it is not a Turnkeeper store");
    }
    // Made first, so that the copy is private from its first byte.
    writeFileSync(target, "", { mode: 0o600 });
    connection.prepare("vacuum into ?").run(target);
  } catch (error) {
    rmSync(target, { force: true });
    throw new SetupError(`Cannot copy ${source} to ${target}: ${messageOf(error)}`);
  } finally {
    connection?.close();
  }
}

async function prepareRestored(file: string): Promise<void> {
  const database = openSqlite(file);
  try {
    await migrate(database);
    // Codex's threads have moved on since the backup, so none matches its transcript any more.
    await database.db.updateTable("threads").set({ retired: "in_doubt" }).where("retired", "is", null).execute();
    // A turn that was open then has probably run since, and no turn is run twice.
    await database.db
      .updateTable("turns")
      .set({ status: "ended", ended_at: Date.now(), terminal_reason: "gateway_restarted", prompt_error: RESTORED })
      .where("status", "!=", "ended")
      .execute();
    await database.db.deleteFrom("leases").execute();
  } finally {
    await database.close();
  }
}
