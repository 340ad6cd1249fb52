// What can be wrong with the machine while the store and Codex both go on answering.
import { existsSync } from "node:fs";
import { rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { ignore } from "../base/async.ts";
import { Coalesced } from "../base/coalesce.ts";
import { messageOf } from "../base/errors.ts";
import { workspaceProblem } from "../config/folders.ts";
import type { Config } from "../config/schema.ts";
import { checkIntegrity, isCorruption } from "../store/integrity.ts";

const CHECK_MS = 2000;
// More than a turn writes. SQLite reuses its log, and so goes on committing for a while on a disk that is full.
const TEST_DATA = Buffer.alloc(2 ** 18, "x");

export class HostHealth {
  #disk: string | undefined;
  #corruption: string | undefined;
  readonly #checking = new Coalesced(() => this.#check());
  readonly #timer = setInterval(() => void this.#checking.request(), CHECK_MS).unref();

  private constructor(private readonly config: Config) {}

  static async watch(config: Config): Promise<HostHealth> {
    const health = new HostHealth(config);
    if (config.database === undefined) checkIntegrity(config.dataDir).catch((error) => health.noteError(error));
    await health.#checking.request();
    return health;
  }

  /** Why a new turn could not run or could not be kept, if so. */
  get problem(): string | undefined {
    // One agent's missing workspace is no reason to take the others out of service.
    const workspaces = [...this.config.agents.values()].map(workspaceProblem);
    return this.#corruption ?? this.#disk ?? (workspaces.includes(undefined) ? undefined : workspaces[0]);
  }

  /** A damaged page does not mend itself, so this lasts until a restart. */
  noteError(error: unknown): void {
    if (isCorruption(error))
      this.#corruption ??= `The store is corrupt: ${messageOf(error)}. Restore it from a backup.`;
  }

  close(): Promise<void> {
    clearInterval(this.#timer);
    return this.#checking.idle();
  }

  async #check(): Promise<void> {
    const { dataDir, database, codex } = this.config;
    const threads = join(codex.home, "sessions");
    const ofStore = database === undefined ? await tryWriting("The store's folder", dataDir) : undefined;
    this.#disk = ofStore ?? (await tryWriting("Codex's home", existsSync(threads) ? threads : codex.home));
  }
}

async function tryWriting(name: string, folder: string): Promise<string | undefined> {
  const file = join(folder, ".turnkeeper-write-test");
  try {
    return await writeFile(file, TEST_DATA).then(ignore);
  } catch (error) {
    return `${name} cannot be written: ${messageOf(error)}`;
  } finally {
    await rm(file, { force: true }).catch(ignore);
  }
}
