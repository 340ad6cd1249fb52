// The sandbox can only mount what exists. Codex makes its own stand-in for an absent path and removes it when a command
// ends, which fails any other command that is starting just then.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { isInside } from "../../base/paths.ts";
import { Disk } from "../paths/disk.ts";
import { PathPattern } from "../paths/pattern.ts";
import type { MemoryGuardianConfig } from "./config.ts";

/** Creates, empty, each protected file or folder of the workspace that is absent. */
export function createPlaceholders(config: MemoryGuardianConfig, workspace: string): void {
  if (config.action !== "deny") return;
  const disk = new Disk();
  for (const text of config.paths) {
    const pattern = new PathPattern(text);
    const path = disk.follow("/", pattern.baseIn(workspace));
    if (!pattern.whole || existsSync(path) || !isInside(disk.follow("/", workspace), path)) continue;
    const isFolder = /[*/]$/.test(text);
    try {
      mkdirSync(isFolder ? path : dirname(path), { recursive: true });
      if (!isFolder) writeFileSync(path, "", { flag: "a" });
    } catch {
      // Codex is left to make its own.
    }
  }
}
