// Codex skips a hook that it does not trust, without a word, and the tool runs.
import { SetupError } from "../base/errors.ts";
import { RecentMap } from "../base/recent-map.ts";
import { probeThread } from "./probe-thread.ts";
import type { RpcClient } from "./rpc.ts";
import { controlHookConfig, type HookSpec, hookConfig } from "./thread-config.ts";
import type { ModelTransport } from "./transport.ts";
import type { CodexConfig, Wire } from "./wire.ts";

export class HookTrust {
  /** Why the hooks of the last thread that was loaded could not be relied on. */
  problem: string | undefined;
  readonly #known = new RecentMap<string, Promise<Wire.HookMetadata[]>>(64);

  constructor(
    private readonly rpc: RpcClient,
    private readonly scratchFolder: string,
  ) {}

  /** The config that makes Codex trust these hooks, and no others. */
  async grant(spec: HookSpec, transport: ModelTransport): Promise<CodexConfig> {
    const key = JSON.stringify(hookConfig(spec));
    const inspection = this.#known.get(key) ?? this.#inspect(spec, transport);
    this.#known.set(key, inspection);
    try {
      const hooks = await inspection;
      return { "hooks.state": Object.fromEntries(hooks.map((hook) => [hook.key, { trusted_hash: hook.currentHash }])) };
    } catch (error) {
      this.#known.delete(key);
      if (error instanceof SetupError) this.problem = error.message;
      throw error;
    }
  }

  async confirm(threadId: string, spec: HookSpec): Promise<void> {
    const hooks = await this.#list(threadId);
    for (const event of spec.events) {
      const hook = hooks.find(({ eventName }) => eventName.toLowerCase() === event.toLowerCase());
      if (hook?.enabled && hook.trustStatus === "trusted") continue;
      const state = hook ? `is ${hook.enabled ? hook.trustStatus : "disabled"}` : "was not installed";
      this.problem =
        `The ${event} hook ${state}, so tools would run undecided. ` +
        "Check that Codex's requirements allow hooks other than managed ones.";
      throw new SetupError(this.problem);
    }
    this.problem = undefined;
  }

  /** How Codex reads these hooks. */
  #inspect(spec: HookSpec, transport: ModelTransport): Promise<Wire.HookMetadata[]> {
    const config = { ...hookConfig(spec), ...controlHookConfig(spec), "features.hooks": true };
    const probe = { cwd: this.scratchFolder, transport, config };
    return probeThread(this.rpc, probe, ({ id }) => this.#list(id)).then(withoutControl);
  }

  async #list(threadId: string): Promise<Wire.HookMetadata[]> {
    const { data } = await this.rpc.request("hooks/list", { threadId });
    return data.flatMap(({ hooks }) => hooks).filter(({ source }) => source === "sessionFlags");
  }
}

// A hook's hash covers what Codex understood of it, so the control's is the same only if `onFailure` meant nothing.
function withoutControl(hooks: Wire.HookMetadata[]): Wire.HookMetadata[] {
  const [hook, control] = hooks.filter(({ eventName }) => eventName === "preToolUse");
  if (control && control.currentHash === hook?.currentHash) {
    throw new SetupError("This Codex ignores a hook's onFailure, so a tool would run whenever its hook failed.");
  }
  return hooks.filter((each) => each !== control);
}
