import { existsSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { SetupError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";
import { lockDataDir } from "../store/data-dir.ts";
import { copyToPostgres } from "../store/postgres/copy.ts";
import { SQLITE_FILE } from "../store/sqlite.ts";

export async function storeCopy(config: Config, options: { from?: string }): Promise<number> {
  if (config.database === undefined) {
    throw new SetupError("Set `database` in the configuration to the PostgreSQL database to copy into.");
  }
  const file = resolve(options.from ?? join(config.dataDir, SQLITE_FILE));
  if (!existsSync(file)) throw new SetupError(`There is no SQLite store at ${file}.`);
  // What a running gateway stored after the copy would be left behind.
  const lock = basename(file) === SQLITE_FILE ? lockDataDir(dirname(file)) : undefined;
  try {
    const counts = await copyToPostgres(file, config.database);
    console.log(`Copied ${file}, which is unchanged:`);
    for (const [table, rows] of counts) console.log(`${String(rows).padStart(10)} ${table}`);
    return 0;
  } finally {
    lock?.release();
  }
}
