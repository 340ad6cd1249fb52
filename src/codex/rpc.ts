// JSON-RPC as Codex speaks it: one message a line, and no `jsonrpc` field.
import { setTimeout as sleep } from "node:timers/promises";
import PQueue from "p-queue";
import { type Deferred, deferred } from "../base/async.ts";
import { messageOf } from "../base/errors.ts";
import { SIGNED_IN_MEANWHILE } from "./failures.ts";
import type { CodexRequest, Notification, Params, Results } from "./wire.ts";

/** Codex answered with an error, so it did not act on the request. */
export class CodexRefusedError extends Error {
  constructor(
    message: string,
    readonly code: number,
  ) {
    super(message);
  }
}

/** Codex never answered, so it may or may not have acted. */
export class CodexSilentError extends Error {}

export class CodexExitedError extends Error {}

export interface RpcOptions {
  write(line: string): void;
  timeoutMs: number;
  onNotification(...notification: Notification): void;
  /** A rejection is sent as an error, which Codex treats as a refusal. Silence would block its turn. */
  onRequest(...request: [...CodexRequest, withdrawn: AbortSignal]): Promise<unknown>;
  /** A line that is not a message. */
  onNoise(line: string): void;
  /** A request has timed out, and Codex has said nothing at all since it was sent. */
  onUnresponsive(): void;
}

interface Message {
  id?: number | string;
  method?: string;
  params?: object;
  result?: unknown;
  error?: { code: number; message: string };
}

// How many requests of each kind may be with Codex at once. Beyond 32 in all, it drops some without a word.
export const CONCURRENCY = { load: 4, stop: 8, other: 20 } as const;
const OVERLOADED = -32001;
const RETRIES = 6;

export type Rpc = Pick<RpcClient, "request">;

export class RpcClient {
  readonly #pending = new Map<number, Deferred<unknown>>();
  /** Codex's own requests that have no answer yet. */
  readonly #asked = new Map<number | string | undefined, AbortController>();
  readonly #loads = new PQueue({ concurrency: CONCURRENCY.load });
  readonly #stops = new PQueue({ concurrency: CONCURRENCY.stop });
  readonly #others = new PQueue({ concurrency: CONCURRENCY.other });
  #nextId = 1;
  #received = 0;
  #exit: CodexExitedError | undefined;

  constructor(private readonly options: RpcOptions) {}

  /** The timeout starts when the request is sent, so waiting in a queue never fails it. */
  request<M extends keyof Results>(method: M, params: Params<M>, traceparent?: string): Promise<Results[M]> {
    return this.#queueFor(method).add(async () => {
      for (let retry = 0; ; retry++) {
        try {
          return (await this.#send(method, params, traceparent)) as Results[M];
        } catch (error) {
          if (!isPassing(error) || retry === RETRIES) throw error;
          await sleep(25 * 2 ** retry * (1 + Math.random()));
        }
      }
    });
  }

  notify(method: string): void {
    this.#write({ method });
  }

  receive(line: string): void {
    const message = parseMessage(line);
    if (!message) {
      this.options.onNoise(line);
      return;
    }
    this.#received++;
    const { id, method, result, error } = message;
    const params = message.params ?? {};
    if (method === "serverRequest/resolved" && "requestId" in params)
      this.#asked.get(params.requestId as number | string)?.abort();
    if (method !== undefined && id === undefined) this.options.onNotification(...([method, params] as Notification));
    else if (method !== undefined) {
      const withdrawn = new AbortController();
      this.#asked.set(id, withdrawn);
      const request = [method, params, withdrawn.signal] as Parameters<RpcOptions["onRequest"]>;
      this.options
        .onRequest(...request)
        .finally(() => this.#asked.delete(id))
        .then(
          (answer) => this.#write({ id, result: answer }),
          (failure) => this.#write({ id, error: { code: -32603, message: messageOf(failure) } }),
        );
    } else if (error) this.#pending.get(Number(id))?.reject(new CodexRefusedError(error.message, error.code));
    else this.#pending.get(Number(id))?.resolve(result);
  }

  /** Fails every request, present and future. */
  close(reason: string): void {
    this.#exit = new CodexExitedError(reason);
    for (const pending of this.#pending.values()) pending.reject(this.#exit);
    for (const asked of this.#asked.values()) asked.abort();
  }

  // Loading a thread is heavy work, and many loads at once would all time out. Stopping work never waits for either.
  #queueFor(method: keyof Results): PQueue {
    if (method === "thread/start" || method === "thread/resume") return this.#loads;
    return method === "turn/interrupt" || method.startsWith("thread/backgroundTerminals/") ? this.#stops : this.#others;
  }

  async #send(method: string, params: unknown, traceparent?: string): Promise<unknown> {
    if (this.#exit) throw this.#exit;
    const { timeoutMs, onUnresponsive } = this.options;
    const id = this.#nextId++;
    const answer = deferred<unknown>();
    const receivedBefore = this.#received;
    const giveUp = (): void => {
      if (!this.#pending.has(id)) return;
      answer.reject(new CodexSilentError(`Codex did not answer ${method} within ${timeoutMs} ms.`));
      if (this.#received === receivedBefore) onUnresponsive();
    };
    // The answer may be waiting in the pipe, which is read between timers and immediates.
    const timer = setTimeout(() => setImmediate(giveUp), timeoutMs);
    this.#pending.set(id, answer);
    this.#write({ id, method, params, trace: traceparent ? { traceparent } : undefined });
    try {
      return await answer.promise;
    } finally {
      clearTimeout(timer);
      this.#pending.delete(id);
    }
  }

  #write(message: object): void {
    // Codex drops a line that holds half of a surrogate pair.
    const line = JSON.stringify(message, (_key, value) => (typeof value === "string" ? value.toWellFormed() : value));
    this.options.write(line);
  }
}

function parseMessage(line: string): Message | undefined {
  try {
    const value: unknown = JSON.parse(line);
    return typeof value === "object" && value !== null ? value : undefined;
  } catch {
    return undefined;
  }
}

function isPassing(error: unknown): boolean {
  return error instanceof CodexRefusedError && (error.code === OVERLOADED || SIGNED_IN_MEANWHILE.test(error.message));
}
