// The life of a claimed turn, top to bottom: bind it, open its thread, send its input, follow it to its ending.
// `queue/` stores the outcome.
import { setImmediate as nextTurnOfLoop, setTimeout as sleep } from "node:timers/promises";
import { deferred, onAbort, unlessAborted } from "../base/async.ts";
import { messageOf, reportFault } from "../base/errors.ts";
import { type Admitted, Binder, type Binding } from "../binding/binder.ts";
import { trialShares } from "../binding/decide.ts";
import { checkThreadFile } from "../binding/file-check.ts";
import { withNotes } from "../binding/quote.ts";
import { ChangedFiles } from "../checkout/changed-files.ts";
import type { AppServer } from "../codex/app-server.ts";
import type { Failure } from "../codex/events.ts";
import { CodexExitedError, CodexRefusedError } from "../codex/rpc.ts";
import type { Supervisor } from "../codex/supervisor.ts";
import type { ThreadSpec, ToolSpec } from "../codex/thread-config.ts";
import { type OpenThread, ThreadUnusableError } from "../codex/threads.ts";
import type { Agent } from "../config/schema.ts";
import { AttachmentFolder } from "../files/attachment-folder.ts";
import type { StoredFile } from "../model/file.ts";
import type { ThreadOutcome } from "../model/thread.ts";
import {
  type Claim,
  type Ending,
  type Extra,
  type InterimMessage,
  isSuccess,
  type Outcome,
  type TraceContext,
} from "../model/turn.ts";
import { codexExited } from "../monitor/endings.ts";
import type { LiveTurn } from "../monitor/live-turn.ts";
import type { Monitor } from "../monitor/monitor.ts";
import type { TurnLog } from "../monitor/turn-log.ts";
import type { ContextRequest } from "../policy/plugin.ts";
import type { Endings } from "../queue/endings.ts";
import type { Relay, RelayOwner } from "../relay/relays.ts";
import type { RelayOptions, RelayService } from "../relay/service.ts";
import { sessionFolders } from "../sandbox/isolated/layout.ts";
import { placeOf } from "../sandbox/isolated/view.ts";
import { STORE_RETRY_MS } from "../store/store.ts";
import { identityOf } from "./identity.ts";
import { Steering, type SteeringOptions } from "./steering.ts";
import { toolSpecs } from "./tools.ts";
import { enterWorkplace, prepareFiles, type Workplace, type WorkplaceOptions } from "./workplace.ts";

export interface RunOptions extends RelayOptions, WorkplaceOptions {
  endings: Endings;
  relay: RelayService;
  codex: Supervisor;
  monitorOf(server: AppServer): Monitor;
  holdWorkspace(owner: RelayOwner): () => void;
}

/** One try of the turn on one thread. */
interface Attempt extends Outcome {
  binding: Admitted;
  /** A tool has run or the user has been told something, so the turn cannot be run again. */
  hadEffect?: boolean;
  /** How it failed, if a new thread might not. */
  failure?: Exclude<Failure["kind"], "setup">;
  /** What it sent, and the provider then mentioned as it failed. */
  refused?: Extra[];
}

interface Ready {
  binding: Admitted;
  relay: Relay;
  server: AppServer;
  thread: OpenThread;
  isTrial: boolean;
  /** A plugin may still send an answer back. */
  isReviewed: boolean;
  /** Its shell can read the session's attachments. */
  readsFiles: boolean;
}

const STALE_REJECTED: Ending = {
  reason: "stale_rejected",
  promptError:
    "The native thread is stale: the transcript has messages that it has not seen. " +
    "Rebind or reset the session, then send the message again.",
};

// Most turns end within moments of their answer, and need no second write for it.
const SAVE_ANSWER_AFTER_MS = 200;

export class TurnRun {
  readonly #tools: ToolSpec[];
  readonly #binder: Binder;
  readonly #attachments: AttachmentFolder;
  readonly #pathOf = (file: StoredFile): string => this.#attachments.seenBy(this.agent, file);
  #start = performance.now();
  /** What the model is told before the input. */
  #notice: string | undefined;
  /** What later tries leave out. */
  #dropped: Extra[] | undefined;

  /** `stop` aborts with the `Ending` that the turn is to have. */
  constructor(
    private readonly options: RunOptions,
    private readonly claim: Claim,
    private readonly agent: Agent,
    private readonly stop: AbortSignal,
  ) {
    const { config, policy } = options;
    this.#tools = toolSpecs(policy.current);
    const identity = identityOf(agent, this.#tools);
    const assembleContext = (request: ContextRequest): Promise<string> => policy.current.assembleContext(request);
    this.#attachments = new AttachmentFolder(options, claim.turn.session);
    const pathOf = this.#pathOf;
    this.#binder = new Binder({ ...options, config: config.binding, assembleContext, pathOf }, claim, identity);
  }

  /** Throws only if the store fails before Codex has the input. */
  async run(): Promise<Outcome> {
    const unprepared = await this.#prepareFiles();
    this.#start = performance.now();
    const binding = await this.#binder.bind();
    if (!binding.thread) {
      this.#announce(binding);
      return { ...STALE_REJECTED, binding };
    }
    if (unprepared) {
      this.#announce(binding);
      return { ...unprepared, binding, thread: { input: "not_sent" } };
    }
    const first = await this.#attempt({ ...binding, thread: binding.thread }, false);
    if (first.hadEffect) return first;
    // The old thread has the input, images and all, so only a new one can try without them.
    const shares = this.#dropRefused(first) ? [1] : first.failure && trialShares(first.failure, first.binding.thread);
    if (!shares) return first;
    return this.#tryNewThreads(first, shares).catch((error) => {
      this.#report("trying a new thread")(error);
      // The session may have been left on a thread that has less history than the caller is told.
      return { ...first, thread: { input: "unknown", lostWords: true } };
    });
  }

  /** A clone and its setup can take minutes, so they come before the binding and before any deadline starts. */
  async #prepareFiles(): Promise<Ending | undefined> {
    const { options, claim, agent, stop } = this;
    try {
      this.#notice = await prepareFiles(options, agent, claim.turn, stop);
      return undefined;
    } catch (error) {
      if (!stop.aborted && options.store.isOutage(error)) throw error;
      return stop.aborted ? stop.reason : { reason: "startup_failed", promptError: messageOf(error) };
    }
  }

  /** Only a new thread that does better shows that the old one is at fault. */
  async #tryNewThreads(failed: Attempt, shares: number[]): Promise<Outcome> {
    for await (const binding of this.#binder.trials(failed.binding, shares)) {
      this.options.recorder.tell(this.claim, { type: "retry" });
      const trial = await this.#attempt(binding, true);
      if (isSuccess(trial.reason) || trial.hadEffect) {
        this.#announce(binding);
        return { ...trial, dropped: this.#dropped };
      }
      await this.#binder.discard(binding, failed.binding);
      if (this.stop.aborted) return { ...failed, ...this.stop.reason };
      if (this.#dropRefused(trial)) return this.#tryNewThreads(failed, [1]);
      if (!trial.failure) break;
    }
    return failed;
  }

  #dropRefused({ refused = [] }: Attempt): boolean {
    if (!this.claim.choices?.mayDrop || refused.length === 0) return false;
    this.#dropped = [...(this.#dropped ?? []), ...refused];
    return true;
  }

  #unlessDropped<T>(extra: Extra, value: T): T | undefined {
    return this.#dropped?.includes(extra) ? undefined : value;
  }

  async #attempt(admitted: Admitted, isTrial: boolean): Promise<Attempt> {
    const { options, claim, agent, stop } = this;
    const { relays } = options.relay;
    const { workspace } = sessionFolders(options.config, agent, claim.turn.session);
    const place = placeOf(options.config, agent, claim.turn.session);
    const relay = relays.register({ turn: claim.turn, fence: claim.fence, agent, workspace, place, revisions: 0 });
    const files = new ChangedFiles(options.config, agent, claim.turn.session, this.#report("listing changed files"));
    // No tool is allowed from the moment of an abort, however long Codex takes to stop.
    const cleanups = [onAbort(stop, () => relays.endTurn(relay, false)), options.holdWorkspace(relay.owner)];
    const state = { binding: admitted };
    let sent = false;
    try {
      const named = [...claim.attachments, ...(admitted.quotedFiles ?? [])];
      const folder = await this.#attachments.prepare(agent, named);
      const { readFile, release, ...workplace } = await enterWorkplace(options, agent, claim.turn, place, folder);
      cleanups.push(release);
      relay.owner.readFile = readFile;
      relay.owner.beforeTool = () => Promise.all([workplace.memoryWatch, files.beforeTool()]);
      const hooks = options.relay.hooksFor(agent, relay.relayId);
      const { server, thread } = await this.#openThread({ agent, tools: this.#tools, hooks, ...workplace }, state);
      thread.model = claim.choices?.model ?? thread.model;
      if (!isTrial) this.#announce(state.binding);
      sent = true;
      const attempt = await this.#converse({
        binding: state.binding,
        relay,
        server,
        thread,
        isTrial,
        isReviewed: hooks.events.includes("Stop"),
        readsFiles: folder !== undefined,
      });
      const changed = await workplace.memoryWatch
        .then((compare) => compare())
        .catch(this.#report("comparing memory files"));
      if (changed?.length) options.emit({ type: "memory.changed", turn: claim.turn, paths: changed });
      const changedFiles = await files.list(options.recorder.patched(claim));
      return { ...attempt, changedFiles, memoryChanges: changed, model: thread.model };
    } catch (error) {
      if (sent || (!stop.aborted && options.store.isOutage(error))) throw error;
      if (!isTrial) this.#announce(state.binding);
      const ending: Ending = stop.aborted ? stop.reason : { reason: "startup_failed", promptError: messageOf(error) };
      return { ...ending, binding: state.binding, thread: { input: "not_sent" } };
    } finally {
      relays.endTurn(relay, false);
      for (const cleanup of cleanups) cleanup();
    }
  }

  /** Gives an idle thread with trusted hooks. If Codex cannot use the bound one, `state` gets a new binding. */
  async #openThread(
    spec: ThreadSpec & Pick<Workplace, "connect" | "online" | "memoryWatch">,
    state: { binding: Admitted },
    isRetry = false,
  ): Promise<Pick<Ready, "server" | "thread">> {
    const { codex, monitorOf, store } = this.options;
    const { id, codexId } = state.binding.thread;
    let thread: OpenThread | undefined;
    try {
      const server = await unlessAborted(this.stop, codex.connect());
      const connected = unlessAborted(this.stop, spec.connect(server));
      // Only a new thread can open while its sandbox starts.
      if (codexId !== null) await connected;
      thread = await server.threads.open(spec, codexId, monitorOf(server).mayBeActive(codexId ?? ""), connected);
      if (codexId === null) await store.threads.name(id, thread.id);
      else await this.#checkFile(server, thread, state.binding);
      await unlessAborted(this.stop, Promise.resolve(spec.online?.()));
      // The first look at a workspace can take longer than a hook may wait.
      if (!thread.wasLoaded) await unlessAborted(this.stop, spec.memoryWatch);
      return { server, thread };
    } catch (error) {
      thread?.release();
      if (error instanceof ThreadUnusableError && codexId !== null) {
        state.binding = await this.#binder.replace(state.binding, error.reason);
        await this.#attachments.add(state.binding.quotedFiles ?? []);
        return this.#openThread(spec, state, isRetry);
      }
      if (!(error instanceof CodexExitedError) || isRetry) throw error;
      // No input was sent, so it can be tried again. The supervisor must first see a Codex that has exited go.
      await nextTurnOfLoop();
      return this.#openThread(spec, state, true);
    }
  }

  /** A thread that is in memory is whole whatever its file holds. That check only spares later ones some reading. */
  async #checkFile(server: AppServer, { id, path, wasLoaded }: OpenThread, binding: Admitted): Promise<void> {
    const isWhole = checkThreadFile(this.options.store, this.claim.turn.session, binding.thread, path, !wasLoaded);
    if (wasLoaded) return void isWhole.catch(this.#report("checking a thread's file"));
    const discard = async (error: unknown): Promise<never> => server.unload(id).then(() => Promise.reject(error));
    if (!(await isWhole.catch(discard))) await discard(new ThreadUnusableError("damaged"));
  }

  /** The part that is Codex's: from sending the input to having stopped whatever may not go on. */
  async #converse({ binding, relay, server, thread, isTrial, isReviewed, readsFiles }: Ready): Promise<Attempt> {
    const { claim, stop } = this;
    const { config, store, bus, monitorOf, emit } = this.options;
    const { turn } = claim;
    const expected = monitorOf(server).expect(thread.id, relay, thread.release);
    const traceparent = config.telemetry.codexSpans ? toTraceparent(turn.trace) : undefined;
    // An old image may be what the model's server refuses.
    const images = this.#attachments.images(isTrial ? [] : (binding.quotedFiles ?? []), claim.attachments);
    const extras = {
      effort: this.#unlessDropped("effort", claim.choices?.effort),
      outputSchema: this.#unlessDropped("outputSchema", claim.choices?.outputSchema),
      images: images.length > 0 ? this.#unlessDropped("images", images) : undefined,
    };
    const input = withNotes(binding.input, [this.#notice, extras.outputSchema ? undefined : claim.choices?.formatNote]);
    const choices = { ...claim.choices, ...extras };
    let codexTurnId: string;
    try {
      codexTurnId = await server.startTurn(thread.id, input, turn.id, { ...choices, traceparent });
    } catch (error) {
      await expected.close();
      return { ...startFailure(error), binding };
    }

    const over = new AbortController();
    const received = deferred();
    let saveTimer: NodeJS.Timeout | undefined;
    let messagesStored = Promise.resolve();
    // Another model counts tokens differently.
    const promptTokens = binding.thread.model === thread.model ? binding.thread.promptTokens : 0;
    const live: LiveTurn = expected.accepted(
      codexTurnId,
      { clientId: turn.id, text: input, model: thread.model, promptTokens, isReviewed },
      {
        onReceipt: () => {
          // After a crash, a trial's thread must be in doubt.
          if (isTrial) return;
          void this.#binder.recordReceipt(binding).catch(this.#report("storing a receipt"));
          received.resolve();
        },
        onMessage: (message) => {
          messagesStored = messagesStored.then(() => this.#storeMessage(message));
        },
        onAnswers: () => {
          const save = (): void =>
            void store.claims.saveAnswers(claim, [...live.log.answers]).catch(this.#report("saving an answer"));
          clearTimeout(saveTimer);
          saveTimer = setTimeout(save, SAVE_ANSWER_AFTER_MS);
        },
        onWaitingForUser: () =>
          void bus
            .until("queue", () => this.#findNextTurn(), over.signal)
            .then(
              () => live.nextTurnQueued(),
              (error) => over.signal.aborted || reportFault(emit, "looking for the next turn", turn)(error),
            ),
      },
      () => server.carryOn(thread.id, choices, traceparent),
    );
    const send: SteeringOptions["send"] = async ({ steer, input: text, quotedFiles }, clientId) => {
      await this.#attachments.add([...steer.attachments, ...quotedFiles]);
      await server.steer(
        thread.id,
        relay.codexTurnId ?? codexTurnId,
        text,
        clientId,
        this.#attachments.images(quotedFiles, steer.attachments),
      );
    };
    const steering = new Steering({ ...this.options, pathOf: this.#pathOf, readsFiles, send }, claim, binding, live);
    void received.promise.then(() => steering.start(over.signal));
    const { beforeTool } = relay.owner;
    relay.owner.beforeTool = () => steering.receiptsStored.then(beforeTool);
    const forgetStop = onAbort(stop, () => live.end(stop.reason));
    if (server.exit.aborted) live.codexExited(messageOf(server.exit.reason));

    const ending = await live.ending;
    over.abort();
    forgetStop();
    const steered = await steering.finish(ending);
    await expected.close();
    // Whatever let a tool past the hooks, the next turn loads the thread and confirms them afresh.
    if (ending.reason === "unenforced") await server.unload(thread.id);
    await messagesStored;
    clearTimeout(saveTimer);
    live.log.conclude(isSuccess(ending.reason));
    const inputTokens = live.log.growth.stalledAt;
    if (inputTokens) emit({ type: "model.history_dropped", turn, inputTokens });
    const blamed = ending.reason === "prompt_error" ? live.log.report?.failure?.blames : undefined;
    const refused = blamed?.filter((extra) => extras[extra]);
    const outcome = { ...outcomeOf(ending, live.log), binding, refused };
    if (!steered) return outcome;
    // A try on a new thread would not have the steered messages.
    return {
      ...outcome,
      ...steered,
      thread: { input: "received", ...outcome.thread, ...steered.thread },
      hadEffect: true,
    };
  }

  /** Codex has already told the model that the message was accepted, so it waits out an outage of the store. */
  async #storeMessage(message: InterimMessage): Promise<void> {
    const { store, endings } = this.options;
    for (; ; await sleep(STORE_RETRY_MS)) {
      try {
        return await endings.interim(this.claim, message);
      } catch (error) {
        if (this.stop.aborted || !store.isOutage(error)) return this.#report("storing a message")(error);
      }
    }
  }

  async #findNextTurn(): Promise<true | undefined> {
    const session = await this.options.store.sessions.find(this.claim.turn.session);
    return (await session?.turns.countQueued())?.ofSession ? true : undefined;
  }

  #announce({ decision, reason, stale, projected, omitted }: Binding): void {
    const durationMs = performance.now() - this.#start;
    this.options.emit({
      type: "binding.decided",
      turn: this.claim.turn,
      decision,
      reason,
      stale,
      projected,
      omitted,
      durationMs,
    });
  }

  #report(during: string): (error: unknown) => undefined {
    return reportFault(this.options.emit, during, this.claim.turn);
  }
}

function outcomeOf(
  ending: Ending,
  { answers, earlierReplies, received, report, growth, hadEffect }: TurnLog,
): Omit<Attempt, "binding"> {
  const kind = ending.reason === "prompt_error" ? report?.failure?.kind : undefined;
  const failure = kind === "setup" ? undefined : kind;
  const thread: ThreadOutcome = {
    input: received ? "received" : "unknown",
    // Codex announces an answer before it writes it down.
    lostWords: ending.reason === "codex_exited" && answers.length > 0,
    healthy: isSuccess(ending.reason) ? true : failure ? false : undefined,
    promptTokens: growth.baseline,
  };
  const historyDropped = growth.stalledAt !== undefined;
  return {
    ...ending,
    assistantTexts: [...answers],
    earlierReplies,
    historyDropped,
    thread,
    hadEffect,
    failure,
  };
}

function startFailure(error: unknown): Omit<Attempt, "binding"> {
  if (error instanceof CodexExitedError) return { ...codexExited(error.message, []), thread: { input: "unknown" } };
  const refused = error instanceof CodexRefusedError;
  return {
    reason: "turn_start_failed",
    promptError: `Codex did not start the turn; send the message again. ${messageOf(error)}`,
    thread: refused ? { input: "not_sent", healthy: false } : { input: "unknown" },
    failure: refused ? "refusal" : undefined,
  };
}

function toTraceparent({ traceId, spanId, sampled }: TraceContext): string {
  return `00-${traceId}-${spanId}-${sampled ? "01" : "00"}`;
}
