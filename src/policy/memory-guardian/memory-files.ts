import { readdir, realpath } from "node:fs/promises";
import { join } from "node:path";
import type { PathPattern } from "../paths/pattern.ts";

/** A wildcard does not search these: they are large, and what they hold is not the agent's memory. */
const NOT_SEARCHED: ReadonlySet<string> = new Set([".git", "node_modules"]);

export interface MemoryFile {
  /** Absolute, and spelled through the workspace even where a link leads out of it. */
  path: string;
  isLink: boolean;
}

/** What a pattern covers below its base today: files, folders and links. */
export async function findMemoryFiles(pattern: PathPattern, workspace: string): Promise<MemoryFile[]> {
  const base = pattern.baseIn(workspace);
  const found: MemoryFile[] = [];
  const visited = new Set<string>();

  async function search(folder: string, depth: number): Promise<void> {
    const real = await realpath(folder).catch((): string => folder);
    if (visited.has(real)) return;
    visited.add(real);
    for (const entry of await readdir(folder, { withFileTypes: true }).catch((): [] => [])) {
      const path = join(folder, entry.name);
      const covered = pattern.covers(base, path);
      if (covered) found.push({ path, isLink: entry.isSymbolicLink() });
      const mayHoldMatches = entry.isDirectory() && depth < pattern.depth && !NOT_SEARCHED.has(entry.name);
      if (mayHoldMatches || (covered && !entry.isFile())) await search(path, depth + 1);
    }
  }

  await search(base, 1);
  return found;
}
