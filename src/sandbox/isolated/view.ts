// What the policy sees of an isolated session.
import { join, relative } from "node:path";
import { isInside } from "../../base/paths.ts";
import type { Agent, Config } from "../../config/schema.ts";
import type { CallPlace, SandboxView } from "../../model/tool-call.ts";
import { Disk } from "../../policy/paths/disk.ts";
import { HOME, type Mount, systemMounts, WORKSPACE } from "./layout.ts";
import { sandboxSpec } from "./spec.ts";

type ResolvedMount = Pick<Mount, "source" | "target">;

// All places share these, since the relay remembers those of thousands of ended turns.
let system: ResolvedMount[] | undefined;

/** Where the policy takes a session's calls to run. */
export function placeOf(config: Config, agent: Agent, session: string): CallPlace {
  if (agent.sandbox !== "isolated") return { workspace: agent.workspace };
  const spec = sandboxSpec({ config, env: {} }, agent, session);
  const disk = new Disk();
  const real = (path: string): string => disk.follow("/", path);
  const resolve = ({ source, target }: Mount): ResolvedMount => ({ source: real(source), target });
  system ??= systemMounts().map(resolve);
  const shown = [...system, ...spec.mounts.map(resolve)];
  const covered = spec.hidden
    .map(real)
    .flatMap((path) =>
      shown
        .filter(({ source }) => isInside(source, path))
        .map(({ source, target }) => ({ target: join(target, relative(source, path)) })),
    );
  const mounts: SandboxView["mounts"] = [{ target: "/tmp" }, ...shown, ...covered];
  return { workspace: WORKSPACE, sandbox: { home: HOME, ownWorkspace: agent.ownWorkspaces, mounts } };
}
