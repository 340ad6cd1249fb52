// Makes ready the place in which a turn's commands run: Codex's own sandbox, or the session's isolated one.
import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import { ignore } from "../base/async.ts";
import { SetupError } from "../base/errors.ts";
import type { Checkouts } from "../checkout/checkouts.ts";
import type { AppServer } from "../codex/app-server.ts";
import { readingLauncher } from "../codex/sandbox-command.ts";
import type { ThreadSpec } from "../codex/thread-config.ts";
import { workspaceProblem } from "../config/folders.ts";
import { shellEnv } from "../config/sandbox.ts";
import type { Agent } from "../config/schema.ts";
import { type ReadFile, readInSandbox, readOnHost } from "../files/read-as-agent.ts";
import type { Emit } from "../model/events.ts";
import type { CallPlace } from "../model/tool-call.ts";
import type { TurnRef } from "../model/turn.ts";
import { watchMemory } from "../policy/memory-guardian/watch.ts";
import type { LivePolicy } from "../policy/policy-set.ts";
import { type Confinement, confine } from "../sandbox/confinement.ts";
import { briefing } from "../sandbox/isolated/briefing.ts";
import { WORKSPACE } from "../sandbox/isolated/layout.ts";
import type { Sandboxes, Use } from "../sandbox/isolated/sandboxes.ts";
import { protectedMounts } from "../sandbox/isolated/shared-folder.ts";
import { type SandboxHost, type SandboxSpec, sandboxSpec } from "../sandbox/isolated/spec.ts";
import { placeOf } from "../sandbox/isolated/view.ts";
import type { Placeholders } from "../sandbox/placeholders.ts";

export interface WorkplaceOptions extends SandboxHost {
  policy: LivePolicy;
  sandboxes: Sandboxes;
  checkouts: Checkouts;
  placeholders: Placeholders;
  emit: Emit;
}

export interface Workplace extends Omit<Confinement, "memoryChanges">, Pick<ThreadSpec, "isolation" | "env"> {
  /** Gives the function that tells which protected files have changed. No tool may run until it has. */
  memoryWatch: Promise<Confinement["memoryChanges"]>;
  /** Has this Codex reach the sandbox, if there is one. */
  connect(server: AppServer): Promise<void>;
  /** Comes after that, and before the turn starts. */
  online?(): Promise<void>;
  readFile: ReadFile;
  release(): void;
}

/** Comes before `enterWorkplace`. Gives what the model must be told about the files, if anything. */
export async function prepareFiles(
  options: WorkplaceOptions,
  agent: Agent,
  turn: TurnRef,
  stop: AbortSignal,
): Promise<string | undefined> {
  const problem = workspaceProblem(agent);
  if (problem) throw new SetupError(problem);
  if (agent.sandbox !== "isolated") return undefined;
  const inSandbox = async (work: (spec: SandboxSpec) => Promise<void>): Promise<void> => {
    const place = placeOf(options.config, agent, turn.session);
    const { spec, onEnd } = await guardedSpec(options, agent, turn.session, place);
    await work(spec).finally(onEnd);
  };
  return options.checkouts.prepare(turn, agent, inSandbox, stop);
}

/** `attachments` is the session's folder of them, if its shell is to have one. */
export async function enterWorkplace(
  options: WorkplaceOptions,
  agent: Agent,
  turn: TurnRef,
  place: CallPlace,
  attachments: string | undefined,
): Promise<Workplace> {
  const { config, policy, sandboxes, emit } = options;
  const { session } = turn;
  if (agent.sandbox !== "isolated") {
    const { memoryChanges, ...confinement } = await confine(agent, config, policy.current, attachments);
    return {
      ...confinement,
      memoryWatch: Promise.resolve(memoryChanges),
      env: shellEnv(agent, options.env),
      connect: async () => {},
      readFile: (...read) =>
        readOnHost(agent.workspace, readingLauncher(config.codex.home, { agent, ...confinement }))(...read),
      release: ignore,
    };
  }

  const { id, connect, online, root, release } = sandboxes.hold(agent.id, session, {
    ...(await guardedSpec(options, agent, session, place)),
    onDeath: (reason) => emit({ type: "sandbox.died", turn, reason }),
  });
  // Put off, so that a warm turn's input leaves first, and the files are looked at while Codex works on it.
  const memoryWatch = nextTurnOfLoop().then(() => watchMemory(policy.current, place));
  memoryWatch.catch(ignore);
  return {
    isolation: { id, cwd: WORKSPACE, briefing: briefing(agent) },
    hiddenPaths: [],
    readOnlyPaths: [],
    memoryWatch,
    connect,
    online,
    readFile: readInSandbox(root),
    release,
  };
}

/** Over a shared folder the protected files are read-only. A session's own has neither such mounts nor placeholders. */
async function guardedSpec(options: WorkplaceOptions, agent: Agent, session: string, place: CallPlace): Promise<Use> {
  const { policy, placeholders } = options;
  const spec = sandboxSpec(options, agent, session);
  if (agent.ownWorkspaces) return { spec };
  const onEnd = placeholders.hold(policy.current.settings.memoryGuardian, agent.workspace, []);
  try {
    const readOnly = await protectedMounts(policy.current, place, agent.workspace);
    return { spec: { ...spec, mounts: [...spec.mounts, ...readOnly] }, onEnd };
  } catch (error) {
    onEnd();
    throw error;
  }
}
