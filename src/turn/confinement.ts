import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { isInside } from "../base/paths.ts";
import type { ThreadSpec } from "../codex/thread-config.ts";
import type { Agent, Config } from "../config/schema.ts";
import { protectedPaths } from "../policy/memory-guardian/protected-paths.ts";
import { changedPaths, snapshotMemory } from "../policy/memory-guardian/snapshot.ts";
import { Disk } from "../policy/paths/disk.ts";
import { PathPattern } from "../policy/paths/pattern.ts";
import type { PolicySet } from "../policy/policy-set.ts";

export interface Confinement extends Pick<ThreadSpec, "hiddenPaths" | "readOnlyPaths"> {
  /** The protected files that have changed since, where the sandbox cannot rule that out. */
  memoryChanges(): Promise<string[]>;
}

/** What an agent's shell, which is the untrusted party, may not read or write. */
export async function confine(agent: Agent, config: Config, policy: PolicySet): Promise<Confinement> {
  const guardian = policy.settings.memoryGuardian;
  const watchMemory = async (): Promise<Confinement["memoryChanges"]> => {
    const before = await snapshotMemory(guardian, agent.workspace);
    return async () => changedPaths(before, await snapshotMemory(guardian, agent.workspace));
  };
  if (agent.sandbox === "danger-full-access") {
    return { hiddenPaths: [], readOnlyPaths: [], memoryChanges: await watchMemory() };
  }

  // Codex refuses a path that crosses a link which the agent could replace, so each is named by where it leads.
  const disk = new Disk();
  const real = (path: string): string => disk.follow("/", path);
  const workspace = real(agent.workspace);
  const memory = agent.sandbox === "workspace-write" ? await protectedPaths(guardian, workspace) : [];
  // A mount cannot hold a link, the folder above it, a glob's future matches, or a command that was let out.
  const hasGaps =
    memory.some((path) => real(path) !== path || dirname(path) !== workspace) ||
    guardian.paths.some((text) => !new PathPattern(text).whole) ||
    agent.escalation === "ask";
  const watched = hasGaps && guardian.action === "deny";
  // The config can hold a database's password.
  const hiddenPaths = outermost([config.dataDir, config.codex.home, ...(config.file ? [config.file] : [])].map(real));
  // Plugins lie outside the workspace, but the sandbox lets the shell write to the temp folder too.
  const readOnlyPaths = outermost([...memory, ...policy.pluginFiles].map(real)).filter(
    (path) => (isInside(workspace, path) || existsSync(path)) && !hiddenPaths.some((hidden) => isInside(hidden, path)),
  );
  return { hiddenPaths, readOnlyPaths, memoryChanges: watched ? await watchMemory() : async () => [] };
}

function outermost(paths: string[]): string[] {
  const unique = [...new Set(paths)];
  return unique.filter((path) => !unique.some((other) => other !== path && isInside(other, path)));
}
