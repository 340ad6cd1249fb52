import { isInside } from "../base/paths.ts";
import type { ThreadSpec } from "../codex/thread-config.ts";
import type { Agent, Config } from "../config/schema.ts";
import { protectedPaths } from "../policy/memory-guardian/protected-paths.ts";
import { changedPaths, snapshotMemory } from "../policy/memory-guardian/snapshot.ts";
import type { PolicySet } from "../policy/policy-set.ts";

export interface Confinement extends Pick<ThreadSpec, "hiddenPaths" | "readOnlyPaths"> {
  /** The protected files that have changed since. Only an agent with no sandbox can change any. */
  memoryChanges(): Promise<string[]>;
}

/** What an agent's shell, which is the untrusted party, may not read or write. */
export async function confine(agent: Agent, config: Config, policy: PolicySet): Promise<Confinement> {
  const guardian = policy.settings.memoryGuardian;
  if (agent.sandbox === "danger-full-access") {
    const before = await snapshotMemory(guardian, agent.workspace);
    const memoryChanges = async (): Promise<string[]> =>
      changedPaths(before, await snapshotMemory(guardian, agent.workspace));
    return { hiddenPaths: [], readOnlyPaths: [], memoryChanges };
  }
  return {
    // The config can hold a database's password.
    hiddenPaths: outermost([config.dataDir, config.codex.home, ...(config.file ? [config.file] : [])]),
    // Plugins lie outside the workspace, but the sandbox lets the shell write to the temp folder too.
    readOnlyPaths: [...(await protectedPaths(guardian, agent.workspace)), ...policy.pluginFiles],
    memoryChanges: async () => [],
  };
}

function outermost(paths: string[]): string[] {
  return paths.filter((path) => !paths.some((other) => other !== path && isInside(other, path)));
}
