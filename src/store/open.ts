import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Config } from "../config/schema.ts";
import type { Database } from "./database.ts";
import { migrate } from "./migrate.ts";
import { openSqlite, SQLITE_FILE } from "./sqlite.ts";

/** Opens the configured database and brings its schema up to date. */
export async function openDatabase(config: Pick<Config, "dataDir" | "database">): Promise<Database> {
  mkdirSync(config.dataDir, { recursive: true, mode: 0o700 });
  if (config.database !== undefined) return (await import("./postgres/open.ts")).openPostgres(config.database);
  const database = openSqlite(join(config.dataDir, SQLITE_FILE));
  try {
    await migrate(database);
    return database;
  } catch (error) {
    await database.close();
    throw error;
  }
}
