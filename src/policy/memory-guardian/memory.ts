import type { Disk } from "../paths/disk.ts";
import { isWithin, type PathPattern } from "../paths/pattern.ts";
import { findMemoryFiles } from "./memory-files.ts";

/** The protected files of one workspace at one moment, by where they really lie. */
export interface Memory {
  /** What exists today, folders and the targets of links included. */
  files: readonly string[];
  /** Whether the path is protected, whether or not it exists. */
  includes(path: string): boolean;
}

export async function locateMemory(patterns: readonly PathPattern[], workspace: string, disk: Disk): Promise<Memory> {
  const files = new Set<string>();
  /** Protected with all that they hold: the links among the files, and where they lead. */
  const linked: string[] = [];
  const bases = new Map<PathPattern, string>();
  for (const pattern of patterns) {
    const base = pattern.baseIn(workspace);
    const found = await findMemoryFiles(pattern, workspace);
    bases.set(pattern, disk.follow("/", base));
    for (const { path, isLink } of pattern.whole ? [{ path: base, isLink: true }, ...found] : found) {
      const places = isLink ? [disk.locate("/", path), disk.follow("/", path)] : [disk.locate("/", path)];
      if (isLink) linked.push(...places);
      for (const place of places) if (!isLink || disk.kind(place) !== "absent") files.add(place);
    }
  }
  return {
    files: [...files],
    includes: (path: string): boolean =>
      linked.some((root: string): boolean => isWithin(root, path)) ||
      [...bases].some(([pattern, base]: [PathPattern, string]): boolean => pattern.covers(base, path)),
  };
}
