import { resolve } from "node:path";
import { SetupError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";
import { backUpSqlite, restoreSqlite } from "../store/backup.ts";

export async function backup(config: Config, _options: object, file: string): Promise<number> {
  refusePostgres(config, "pg_dump");
  backUpSqlite(config.dataDir, resolve(file));
  console.log(`Backed up to ${resolve(file)}.`);
  return 0;
}

export async function restore(config: Config, _options: object, file: string): Promise<number> {
  refusePostgres(config, "pg_restore");
  const replaced = await restoreSqlite(resolve(file), config.dataDir);
  console.log(`Restored ${resolve(file)}.${replaced ? ` The store that it replaced is now ${replaced}.` : ""}`);
  return 0;
}

function refusePostgres({ database }: Config, tool: string): void {
  if (database) throw new SetupError(`The store is in PostgreSQL: use ${tool}.`);
}
