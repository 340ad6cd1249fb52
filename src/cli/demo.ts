import { SetupError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";

export async function demo(_config: Config): Promise<number> {
  throw new SetupError("This command is not available yet.");
}
