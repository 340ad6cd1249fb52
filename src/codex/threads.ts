import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../base/async.ts";
import type { TurnChoices } from "../model/turn.ts";
import { SANDBOX_RACE } from "./failures.ts";
import type { HookTrust } from "./hook-trust.ts";
import { operatorOverrides } from "./operator-config.ts";
import { CodexRefusedError, type RpcClient } from "./rpc.ts";
import { sandboxSettings, settingsAfterLoad, startParams, type ThreadSpec, threadParams } from "./thread-config.ts";
import { type ModelTransport, UNKNOWN_TRANSPORT } from "./transport.ts";
import type { CodexConfig, Params, Results, Wire } from "./wire.ts";

/** The thread cannot take a turn, but a new one could. */
export class ThreadUnusableError extends Error {
  constructor(readonly reason: "gone" | "busy" | "damaged") {
    super(`The thread is ${reason}.`);
  }
}

export interface OpenThread {
  id: string;
  model: string;
  /** Its file, if Codex keeps one. */
  path: string | null;
  /** False if Codex has just read it from that file, or started it. */
  wasLoaded: boolean;
  /** Lets the thread be unloaded once it has been idle for long enough. */
  release(): void;
}

export interface ThreadLimits {
  idleUnloadMs: number;
  maxLoadedThreads: number;
}

interface Loaded {
  id: string;
  model: string;
  effort: Wire.ThreadStartResponse["reasoningEffort"];
  /** A turn has asked for another model or effort, which Codex keeps. */
  wasChanged?: boolean;
  path: string | null;
  /** The parameters that it was loaded with. */
  params: string;
  /** Codex keeps these once a turn has started with them. Saying them again would cost each turn a write. */
  firstTurnParams?: Partial<Params<"turn/start">>;
  /** How many turns keep it loaded. */
  holds: number;
  unloadTimer?: NodeJS.Timeout;
}

const IDLE_WAIT_MS = 5000;
const POLL_MS = 100;
const RACE_TRIES = 3;

/** The threads that one Codex process has loaded. */
export class Threads {
  /** Set by the handshake. */
  transport: ModelTransport = UNKNOWN_TRANSPORT;
  #opening = 0;
  /** In the order of their last use. */
  readonly #loaded = new Map<string, Loaded>();

  constructor(
    private readonly rpc: RpcClient,
    private readonly trust: HookTrust,
    private readonly limits: ThreadLimits & { isolates?: boolean },
    private readonly processConfig: CodexConfig,
    private readonly onUnload: (id: string) => void,
  ) {}

  get size(): number {
    return this.#loaded.size;
  }

  /** Whether a turn has a thread, or is getting one. */
  get inUse(): boolean {
    return this.#opening > 0 || [...this.#loaded.values()].some(({ holds }) => holds > 0);
  }

  /**
   * Gives an idle thread with trusted hooks: the one named, or a new one. `connected` settles once Codex has reached the
   * new thread's sandbox, which may still be starting.
   */
  open(spec: ThreadSpec, id: string | null, mayBeActive = false, connected?: Promise<void>): Promise<OpenThread> {
    this.#opening++;
    connected?.catch(ignore);
    return this.#open(spec, id, mayBeActive, connected).finally(() => this.#opening--);
  }

  async #open(
    spec: ThreadSpec,
    id: string | null,
    mayBeActive: boolean,
    connected?: Promise<void>,
  ): Promise<OpenThread> {
    const params = threadParams(spec);
    if (id !== null && mayBeActive) await this.#untilIdle(id);
    const present = this.#loaded.get(id ?? "");
    if (present?.params === JSON.stringify(params)) {
      present.holds++;
      clearTimeout(present.unloadTimer);
      return this.#handle(present, true);
    }
    // A loaded thread ignores new config.
    if (present) await this.unload(present.id);
    const { providers, configuredProvider } = this.transport;
    // Unless a resume names a provider, Codex brings back the model and the effort of the thread's last turn.
    const { modelProvider = id === null ? undefined : configuredProvider } = this.transport;
    const [grant, overrides] = await Promise.all([
      this.trust.grant(spec.hooks, this.transport),
      operatorOverrides(this.rpc, spec),
    ]);
    const config = { ...params.config, ...overrides, ...this.processConfig, model_providers: providers, ...grant };
    const namesHost = this.limits.isolates ?? false;
    const trusted = { ...params, modelProvider, config };
    const { thread, model, reasoningEffort } = await despiteRaces(() =>
      id === null
        ? this.rpc.request("thread/start", { ...trusted, ...startParams(spec, namesHost) })
        : this.#resume({ ...trusted, threadId: id, excludeTurns: true }),
    );
    const loaded = {
      id: thread.id,
      model,
      effort: reasoningEffort,
      path: thread.path,
      params: JSON.stringify(params),
      firstTurnParams: sandboxSettings(spec),
      holds: 1,
    };
    this.#loaded.set(thread.id, loaded);
    try {
      await connected;
      const settings = settingsAfterLoad(spec, namesHost);
      if (settings) await this.rpc.request("thread/settings/update", { threadId: thread.id, ...settings });
      await this.trust.confirm(thread.id, spec.hooks);
      if (thread.status.type === "active") await this.#untilIdle(thread.id);
      return this.#handle(loaded, false);
    } catch (error) {
      await this.unload(thread.id);
      throw error;
    }
  }

  /** A thread for a self-test, which has no hooks and is not stored. */
  async startScratch(cwd: string): Promise<string> {
    return (await this.rpc.request("thread/start", { cwd, ephemeral: true })).thread.id;
  }

  /** What a turn on the thread has to say to get its choices, and none of an earlier turn's. */
  turnParams(id: string, { model, effort, outputSchema }: TurnChoices): Partial<Params<"turn/start">> {
    const thread = this.#loaded.get(id);
    const params = { ...thread?.firstTurnParams, outputSchema: outputSchema as Params<"turn/start">["outputSchema"] };
    if (thread && (model || effort)) thread.wasChanged = true;
    if (!thread?.wasChanged) return { ...params, model, effort };
    // Only a mode can set the effort back to none in particular. Empty instructions keep Codex's own for it out.
    const settings = {
      model: model ?? thread.model,
      reasoning_effort: effort ?? thread.effort,
      developer_instructions: "",
    };
    return { ...params, collaborationMode: { mode: "default", settings } };
  }

  turnStarted(id: string): void {
    const thread = this.#loaded.get(id);
    if (thread) thread.firstTurnParams = undefined;
  }

  async unload(id: string): Promise<void> {
    clearTimeout(this.#loaded.get(id)?.unloadTimer);
    this.#loaded.delete(id);
    this.onUnload(id);
    await this.rpc.request("thread/unsubscribe", { threadId: id }).catch(ignore);
  }

  /** Deletes Codex's copy of the thread. One that is already gone counts as deleted. */
  async delete(id: string): Promise<void> {
    await this.unload(id);
    try {
      await this.rpc.request("thread/delete", { threadId: id });
    } catch (error) {
      if (!(error instanceof CodexRefusedError && isGone(error))) throw error;
    }
  }

  /** For when the process has exited. */
  forgetAll(): void {
    for (const thread of this.#loaded.values()) clearTimeout(thread.unloadTimer);
    this.#loaded.clear();
  }

  #handle(thread: Loaded, wasLoaded: boolean): OpenThread {
    const { id, model, path } = thread;
    return { id, model, path, wasLoaded, release: () => this.#release(thread) };
  }

  #release(thread: Loaded): void {
    const { id } = thread;
    // The same id may have been loaded again since, for a turn that holds it now.
    if (this.#loaded.get(id) !== thread || --thread.holds > 0) return;
    this.#loaded.delete(id);
    this.#loaded.set(id, thread);
    thread.unloadTimer = setTimeout(() => void this.unload(id), this.limits.idleUnloadMs).unref();
    for (const oldest of this.#loaded.values()) {
      if (this.#loaded.size <= this.limits.maxLoadedThreads) break;
      if (oldest.holds === 0) void this.unload(oldest.id);
    }
  }

  async #resume(params: Params<"thread/resume">): Promise<Results["thread/resume"]> {
    for (const deadline = performance.now() + IDLE_WAIT_MS; ; await sleep(POLL_MS)) {
      try {
        return await this.rpc.request("thread/resume", params);
      } catch (error) {
        if (!(error instanceof CodexRefusedError)) throw error;
        // Codex ties a thread to its provider, so the thread goes when the operator changes that.
        if (isGone(error) || /model provider/.test(error.message)) throw new ThreadUnusableError("gone");
        // The Codex of a gateway that was just killed may still be on its way out, or ours still unloading it.
        if (!/active writer|is closing/.test(error.message)) throw error;
        if (performance.now() > deadline) throw new ThreadUnusableError("busy");
      }
    }
  }

  async #untilIdle(threadId: string): Promise<void> {
    for (const deadline = performance.now() + IDLE_WAIT_MS; ; await sleep(POLL_MS)) {
      if ((await this.rpc.request("thread/read", { threadId })).thread.status.type !== "active") return;
      if (performance.now() > deadline) throw new ThreadUnusableError("busy");
    }
  }
}

/** Codex starts several sandboxes to load a thread, since it looks for the instruction files from inside them. */
async function despiteRaces<T>(load: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await load();
    } catch (error) {
      if (tries === RACE_TRIES || !(error instanceof CodexRefusedError && SANDBOX_RACE.test(error.message)))
        throw error;
    }
  }
}

function isGone({ message }: CodexRefusedError): boolean {
  return /rollout|thread not found|thread-store|invalid (thread|session) id|archived/i.test(message);
}
