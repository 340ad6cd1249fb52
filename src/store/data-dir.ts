import { randomUUID } from "node:crypto";
import { join } from "node:path";
import Sqlite from "better-sqlite3";
import { codeOf, SetupError } from "../base/errors.ts";

export interface DataDirLock {
  /** Names this dataDir, and with it the Codex threads that it holds, among the replicas. */
  replica: string;
  release(): void;
}

/** Makes this process the only gateway on `dataDir`. SQLite's file lock serves, since it goes with the process. */
export function lockDataDir(dataDir: string): DataDirLock {
  const lock = new Sqlite(join(dataDir, "replica.lock"), { timeout: 1000 });
  try {
    lock.pragma("locking_mode = exclusive");
    lock.exec("begin exclusive; create table if not exists replica (id text not null)");
    lock.prepare("insert into replica select ? where not exists (select 1 from replica)").run(randomUUID());
    lock.exec("commit");
    return { replica: lock.prepare("select id from replica").pluck().get() as string, release: () => lock.close() };
  } catch (error) {
    lock.close();
    if (codeOf(error) !== "SQLITE_BUSY") throw error;
    throw new SetupError(
      `Another gateway is already running on ${dataDir}. One gateway owns a dataDir and its SQLite store: ` +
        "stop the other, or give this one its own dataDir.",
    );
  }
}
