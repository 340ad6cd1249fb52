import { setMaxListeners } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore, within } from "../base/async.ts";
import type { TurnChoices } from "../model/turn.ts";
import { UNKNOWN_MODEL } from "../model/usage.ts";
import { TurnControl } from "./control.ts";
import { removeEnvironments, writeEnvironments } from "./environments.ts";
import type { CodexListener } from "./events.ts";
import { HookTrust } from "./hook-trust.ts";
import { CodexProcess, type Launch } from "./process.ts";
import { answerRequest } from "./requests.ts";
import { CodexExitedError, CodexRefusedError, CodexSilentError, RpcClient } from "./rpc.ts";
import { type ThreadLimits, Threads } from "./threads.ts";
import { TokenMeter } from "./token-meter.ts";
import { toEvent } from "./translate.ts";
import type { Notification, Wire } from "./wire.ts";

export interface AppServerOptions extends Launch, ThreadLimits {
  requestTimeoutMs: number;
  /** Whether any agent is isolated. */
  isolates?: boolean;
}

export interface TurnOptions extends TurnChoices {
  traceparent?: string;
  /** Paths on the host. Codex reads and scales them, so that they do not pass through the gateway's pipe. */
  images?: string[];
}

const PROBE_EVERY_MS = 2000;
const PROBE_WAIT_MS = 4000;
const FROZEN = "Codex has stopped answering. It is replaced if this lasts for twice codex.requestTimeoutMs.";

/** One running Codex: its process, its threads, and the turns on them. */
export class AppServer extends TurnControl {
  readonly process: CodexProcess;
  readonly rpc: RpcClient;
  readonly trust: HookTrust;
  readonly threads: Threads;
  /** Aborts with a `CodexExitedError` once the process has gone and its last output has been read. */
  readonly exit: AbortSignal;
  readonly isolates: boolean;
  readonly #meter = new TokenMeter();
  readonly #listener: CodexListener;
  #probing = false;
  #trouble: string | undefined;

  constructor(options: AppServerOptions, listen: (server: AppServer) => CodexListener) {
    super();
    this.isolates = options.isolates ?? false;
    // A gateway that was killed as it started may have left the file.
    (this.isolates ? writeEnvironments : removeEnvironments)(options.home);
    this.process = new CodexProcess(options, {
      onLine: (line) => this.rpc.receive(line),
      onPulse: (event) => this.#listener.onEvent(event),
    });
    this.rpc = new RpcClient({
      timeoutMs: options.requestTimeoutMs,
      write: (line) => this.process.write(line),
      onNotification: (...notification) => this.#onNotification(notification),
      onRequest: (...request) => answerRequest(this.#listener, ...request),
      onNoise: (line) => this.process.note(line),
      onUnresponsive: () => void this.#stopIfFrozen(),
    });
    this.trust = new HookTrust(this.rpc, options.home);
    this.threads = new Threads(this.rpc, this.trust, options, this.process.markCommands, (threadId) =>
      this.#listener.onEvent({ type: "threadUnloaded", threadId, turnId: undefined }),
    );

    const exit = new AbortController();
    this.exit = exit.signal;
    setMaxListeners(0, this.exit);
    void this.process.exited.then((how) => {
      this.rpc.close(how);
      this.threads.forgetAll();
      exit.abort(new CodexExitedError(how));
    });
    this.#listener = listen(this);
  }

  /** Why this Codex could not take a turn, though it runs. */
  get problem(): string | undefined {
    return this.#trouble ?? this.trust.problem;
  }

  /** Until it exits, keeps asking it for something that takes a file descriptor, as opening a thread does. */
  async watchHealth(): Promise<void> {
    while (await sleep(PROBE_EVERY_MS, true, { signal: this.exit, ref: false }).catch(ignore)) {
      const before = this.process.linesRead;
      const probe = this.rpc.request("config/read", {}).then(
        () => ({ trouble: undefined }),
        (error) => ({
          trouble:
            error instanceof CodexRefusedError ? `Codex cannot read its configuration: ${error.message}` : FROZEN,
        }),
      );
      if (!(await within(PROBE_WAIT_MS, probe))) {
        await this.caughtUp();
        if (this.process.linesRead === before) this.#trouble = FROZEN;
      }
      this.#trouble = (await probe).trouble;
    }
  }

  /** Has Codex connect to an isolated sandbox. It would start a turn without one, and tell only the model. */
  async reachSandbox({ id, url, token }: { id: string; url: string; token: string }): Promise<undefined> {
    const environmentId = id;
    // A loaded thread keeps the connection that it began with, so an id is added only once.
    if ((await this.rpc.request("environment/status", { environmentId })).status === "unknown")
      await this.rpc.request("environment/add", { environmentId, execServerUrl: url, authBearerToken: token });
    await this.rpc.request("environment/info", { environmentId });
  }

  /** Gives Codex's id for the turn. That is not yet a receipt for the input. */
  async startTurn(threadId: string, text: string, clientId: string, options: TurnOptions = {}): Promise<string> {
    const { traceparent, images, ...choices } = options;
    const input = toUserInput(text, images);
    const params = { threadId, input, clientUserMessageId: clientId, ...this.threads.turnParams(threadId, choices) };
    try {
      const { turn } = await this.rpc.request("turn/start", params, traceparent);
      this.threads.turnStarted(threadId);
      return turn.id;
    } catch (error) {
      // Whatever is wrong with the loaded thread, the next turn loads it afresh.
      if (error instanceof CodexRefusedError) await this.threads.unload(threadId);
      throw error;
    }
  }

  /** Has the model go on where the thread's last turn broke off. Codex counts that as a new turn, and gives its id. */
  async carryOn(threadId: string, choices: TurnChoices, traceparent?: string): Promise<string> {
    const params = { threadId, input: [], ...this.threads.turnParams(threadId, choices) };
    return (await this.rpc.request("turn/start", params, traceparent)).turn.id;
  }

  /** Adds to a running turn's input. The answer is no receipt: an interrupt can still lose it. */
  async steer(
    threadId: string,
    expectedTurnId: string,
    text: string,
    clientId: string,
    images: string[],
  ): Promise<void> {
    const input = toUserInput(text, images);
    await this.rpc.request("turn/steer", { threadId, expectedTurnId, input, clientUserMessageId: clientId });
  }

  /** The model of a thread that names none. */
  async defaultModel(): Promise<string> {
    const { config } = await this.rpc.request("config/read", {});
    if (config.model) return config.model;
    const { data } = await this.rpc.request("model/list", {});
    return data.find(({ isDefault }) => isDefault)?.model ?? UNKNOWN_MODEL;
  }

  unload(threadId: string): Promise<void> {
    return this.threads.unload(threadId);
  }

  caughtUp(): Promise<void> {
    return this.process.caughtUp();
  }

  #onNotification(notification: Notification): void {
    const [method, params] = notification;
    if (method === "thread/status/changed" && params.status?.type === "notLoaded")
      void this.process.killDaemonsOf(params.threadId);
    const event = toEvent(notification, this.#meter);
    if (event) this.#listener.onEvent(event);
  }

  /** One lost request is no reason to end every session's turn, so a trivial one has to be lost as well. */
  async #stopIfFrozen(): Promise<void> {
    if (this.#probing) return;
    this.#probing = true;
    const frozen = await this.rpc
      .request("account/read", {})
      .then(ignore, (error) => error instanceof CodexSilentError);
    this.#probing = false;
    if (!frozen) return;
    this.process.note("(It stopped answering, so the gateway stopped it.)");
    await this.process.stop();
  }
}

function toUserInput(text: string, images: string[] = []): Wire.UserInput[] {
  return [...images.map((path) => ({ type: "localImage" as const, path })), { type: "text", text, text_elements: [] }];
}
