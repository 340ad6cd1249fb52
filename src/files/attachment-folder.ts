// The store has every attachment. A session's folder holds copies for its shell, which any replica can make again.
import { randomUUID } from "node:crypto";
import { chmodSync, createWriteStream, lstatSync, mkdirSync, rmSync } from "node:fs";
import { mkdir, readdir, rename, rm, rmdir, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { ignore } from "../base/async.ts";
import { orElse } from "../base/errors.ts";
import type { Agent, Config } from "../config/schema.ts";
import type { FileInfo, StoredFile } from "../model/file.ts";
import { DAY_MS } from "../model/usage.ts";
import { ATTACHMENTS, attachmentsIn, sessionRoot, sessionsDir } from "../sandbox/isolated/layout.ts";
import { FileGoneError } from "../store/files.ts";
import type { Store } from "../store/store.ts";

interface Options {
  config: Pick<Config, "workspacesDir">;
  store: Store;
}

// Besides those that a turn's input names, so that the paths which the thread remembers are there.
const NEWEST_KEPT = 100;
// Each is sent again with every call to the model, and Codex tells us of an input's images in one line.
const QUOTED_IMAGES = 10;
const IMAGE_BYTES = 12 * 2 ** 20;
const IDLE_MS = 7 * DAY_MS;

export class AttachmentFolder {
  readonly #path: string;

  constructor(
    private readonly options: Options,
    private readonly session: string,
  ) {
    this.#path = attachmentsIn(sessionRoot(options.config, session));
  }

  onHost({ id, name }: FileInfo): string {
    return join(this.#path, id, name);
  }

  /** Where the agent's shell finds the file. */
  seenBy({ sandbox }: Agent, file: FileInfo): string {
    return sandbox === "isolated" ? join(ATTACHMENTS, file.id, file.name) : this.onHost(file);
  }

  /** The paths on the host of an input's images: the message's own, after the newest quoted ones that have room. */
  images(quoted: StoredFile[], own: StoredFile[]): string[] {
    const images = own.filter(({ isImage }) => isImage);
    for (const image of quoted
      .filter(({ isImage }) => isImage)
      .slice(-QUOTED_IMAGES)
      .reverse())
      if (images.reduce((sum, { bytes }) => sum + bytes, image.bytes) <= IMAGE_BYTES) images.unshift(image);
    return images.map((file) => this.onHost(file));
  }

  /** Makes it ready for a turn whose input names these files. Gives its path, if the agent's shell is to have it. */
  async prepare({ sandbox }: Agent, named: FileInfo[]): Promise<string | undefined> {
    const files = [...named, ...(await this.options.store.files.newestAttachments(this.session, NEWEST_KEPT))];
    // An empty folder is mounted too, since a first attachment can come while the turn runs. A read-only agent goes
    // without, because Codex can show the folder only inside a writable one.
    if (files.length === 0 && sandbox === "read-only") return undefined;
    // The shell may have changed the mode. This also marks the folder as used.
    orElse(() => chmodSync(dirname(this.#path), 0o700), undefined);
    removeImpostor(this.#path);
    mkdirSync(this.#path, { recursive: true, mode: 0o700 });
    await this.add(files);
    return this.#path;
  }

  /** Comes before the model is told of the files. */
  async add(files: FileInfo[]): Promise<void> {
    for (const file of files)
      if ((await stat(this.onHost(file)).catch(ignore))?.size !== file.bytes) await this.#copy(file);
  }

  /** Removes the copies of files that were deleted. */
  tidy(): Promise<void> {
    return tidy(this.options.store, this.#path);
  }

  async #copy(file: FileInfo): Promise<void> {
    const { files } = this.options.store;
    const folder = join(this.#path, file.id);
    const partial = join(folder, randomUUID());
    await mkdir(folder, { recursive: true, mode: 0o700 });
    try {
      await pipeline(files.read(file), createWriteStream(partial, { flags: "wx" }));
      await rename(partial, this.onHost(file));
    } catch (error) {
      await rm(partial, { force: true });
      if (!(error instanceof FileGoneError) && (await files.find("attachment", file.id))) throw error;
    }
    // A deletion may have tidied the folder just before this copy began.
    if (!(await files.find("attachment", file.id))) await rm(folder, { recursive: true, force: true });
  }
}

/** Removes the folders that no turn has used for long, and from the others what this replica missed the deletion of. */
export async function tidyEveryFolder({ config, store }: Options, now: number, signal: AbortSignal): Promise<void> {
  for (const name of (await readdir(sessionsDir(config)).catch(ignore)) ?? []) {
    if (signal.aborted) return;
    const root = join(sessionsDir(config), name);
    const folder = attachmentsIn(root);
    const usedAt = (await stat(dirname(folder)).catch(ignore))?.ctimeMs ?? now;
    if (usedAt > now - IDLE_MS) await tidy(store, folder);
    // The root stays if it holds an isolated agent's files.
    else
      await rm(dirname(folder), { recursive: true })
        .then(() => rmdir(root))
        .catch(ignore);
  }
}

/** A shell can write beside the folder. A link in its place would have its target written to, emptied and mounted. */
function removeImpostor(folder: string): void {
  if (orElse(() => lstatSync(folder), undefined)?.isDirectory() === false) rmSync(folder, { force: true });
}

async function tidy(store: Store, folder: string): Promise<void> {
  removeImpostor(folder);
  // Listed first: a file is in the store before it is here.
  const ids = (await readdir(folder).catch(ignore)) ?? [];
  const kept = await store.files.kept(ids);
  for (const id of ids) if (!kept.has(id)) await rm(join(folder, id), { recursive: true, force: true });
}
