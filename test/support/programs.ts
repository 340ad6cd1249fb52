import { existsSync, readdirSync } from "node:fs";
import { delimiter, join } from "node:path";

const POSTGRES = "/usr/lib/postgresql";

/** The path of a system program. Without it, its tests are skipped with a word, but under CI=true they fail. */
export function systemProgram(name: string, providedBy: string): string | undefined {
  const postgres = existsSync(POSTGRES) ? readdirSync(POSTGRES).map((version) => join(POSTGRES, version, "bin")) : [];
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin", ...postgres];
  const path = folders.map((folder) => join(folder, name)).find((candidate) => existsSync(candidate));
  if (path) return path;
  const missing = `${name} is not installed (it comes with ${providedBy})`;
  if (process.env.CI === "true") throw new Error(`${missing}, and CI skips no test.`);
  process.stderr.write(`Skipping tests: ${missing}.\n`);
  return undefined;
}
