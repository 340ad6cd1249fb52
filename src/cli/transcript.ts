import { SetupError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";

export async function importTranscript(_config: Config): Promise<number> {
  throw new SetupError("This command is not available yet.");
}

export const exportTranscript = importTranscript;
