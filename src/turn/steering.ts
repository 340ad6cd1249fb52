// Passes the messages that are steered into a running turn on to Codex, in order, and says at the end which it took.
import { reportFault } from "../base/errors.ts";
import type { Admitted } from "../binding/binder.ts";
import type { PathOf } from "../binding/quote.ts";
import { reachOf } from "../binding/seen.ts";
import { type AdmittedSteer, admitSteer, confirmSteer, type Progress } from "../binding/steers.ts";
import { CodexExitedError, CodexRefusedError } from "../codex/rpc.ts";
import type { ThreadOutcome } from "../model/thread.ts";
import { type Claim, type Ending, isSuccess, type Outcome, steerClientId } from "../model/turn.ts";
import type { LiveTurn } from "../monitor/live-turn.ts";
import type { RelayOptions } from "../relay/service.ts";
import { LeaseLostError } from "../store/leases.ts";

export interface SteeringOptions extends RelayOptions {
  pathOf: PathOf;
  readsFiles: boolean;
  send(admitted: AdmittedSteer, clientId: string): Promise<void>;
}

export interface Steered extends Pick<Outcome, "steersTaken"> {
  thread: Partial<ThreadOutcome>;
}

interface Sent {
  clientId: string;
  receipt?: "in_time" | "after_the_ending";
}

export class Steering {
  readonly #progress: Progress;
  /** By their ids, in order. */
  readonly #sent = new Map<string, Sent>();
  #following: Promise<unknown> = Promise.resolve();
  #receiptsStored: Promise<unknown> = Promise.resolve();
  #hasTried = false;

  constructor(
    private readonly options: SteeringOptions,
    private readonly claim: Claim,
    { thread }: Admitted,
    private readonly live: LiveTurn,
  ) {
    this.#progress = { threadId: thread.id, sent: reachOf(thread), confirmed: reachOf(thread) };
  }

  /** After a crash, a message whose receipt is not stored runs as a turn. So no tool may act on it before this settles. */
  get receiptsStored(): Promise<unknown> {
    return this.#receiptsStored;
  }

  /** Called once Codex has the turn's prompt. After a failure, whatever waits is left to the turn's ending. */
  start(over: AbortSignal): void {
    if (over.aborted) return;
    this.#following = this.options.bus
      .until(`steer:${this.claim.turn.id}`, () => this.#sendWaiting(over), over)
      .catch((error) => over.aborted || this.#report("steering a turn", error));
  }

  /** Called once the turn has ended and `over` has aborted. Gives nothing if no message was steered into it. */
  async finish({ reason }: Ending): Promise<Steered | undefined> {
    const { live } = this;
    await this.#following;
    if (!this.#hasTried) return undefined;
    const sent = [...this.#sent];
    let isKnown = sent.every(([, { receipt }]) => receipt);
    if (!isKnown) {
      // Only a turn that has stopped can take nothing more.
      await live.interrupt();
      isKnown = ((await live.consult())?.status ?? "running") !== "running";
    }
    await this.#receiptsStored;
    // Codex can write a message down as it ends the turn, or as a release stops it. Nobody would ever answer that one.
    const wasCutOff = live.log.report?.status !== "completed";
    const isIgnored = ({ clientId, receipt }: Sent): boolean =>
      isSuccess(reason) && (live.log.unanswered.has(clientId) || (receipt === "after_the_ending" && wasCutOff));
    const steersTaken = sent.filter(([, each]) => each.receipt && !isIgnored(each)).map(([id]) => id);
    const thread = isKnown ? { reach: this.#progress.confirmed } : { input: "unknown" as const };
    return { steersTaken, thread: sent.some(([, each]) => isIgnored(each)) ? { ...thread, lostWords: true } : thread };
  }

  async #sendWaiting(over: AbortSignal): Promise<undefined> {
    const { store, bus, config, emit } = this.options;
    const { claim } = this;
    while ((await store.steers.unconfirmed(claim.turn.id)).some((id) => !this.#sent.has(id)) && !over.aborted) {
      this.#hasTried = true;
      const next = await store.sessions.lock(claim.turn.session, (session) =>
        admitSteer(
          session,
          claim,
          { ...this.#progress, reply: this.live.log.finishedReply },
          config.binding,
          this.options,
        ),
      );
      if ("steer" in next) await (over.aborted || this.#send(next, over));
      else {
        for (const turn of next.requeued) {
          emit({ type: "turn.queued", turn });
          bus.publish(`steered:${turn.id}`, null);
        }
        bus.publish("queue", null);
      }
    }
  }

  async #send(admitted: AdmittedSteer, over: AbortSignal): Promise<void> {
    const { steer, seq, input } = admitted;
    const state: Sent = { clientId: steerClientId(this.claim.turn.id, seq) };
    this.#sent.set(steer.turn.id, state);
    this.#progress.sent = seq;
    this.live.log.expectSteer({ clientId: state.clientId, text: input }, () => {
      state.receipt = over.aborted ? "after_the_ending" : "in_time";
      this.#confirm(admitted);
    });
    await this.#deliver(admitted, state.clientId);
    this.options.bus.publish(`steered:${steer.turn.id}`, null);
  }

  /** Codex refuses a message between a dropped model call and the call that takes its place. */
  async #deliver(admitted: AdmittedSteer, clientId: string): Promise<void> {
    const { goesOn } = this.live;
    try {
      await this.options.send(admitted, clientId);
    } catch (error) {
      if (!(error instanceof CodexRefusedError && (await goesOn))) throw error;
      await this.#deliver(admitted, clientId);
    }
  }

  #confirm(admitted: AdmittedSteer): void {
    const { store, recorder, emit } = this.options;
    const { claim } = this;
    const { turn: message } = admitted.steer;
    this.#progress.confirmed = admitted.seq;
    recorder.steered(claim, message);
    emit({ type: "turn.steered", turn: claim.turn, durationMs: Date.now() - Date.parse(message.createdAt) });
    const save = (): Promise<void> =>
      store.sessions.lock(claim.turn.session, (session) =>
        confirmSteer(session, claim, this.#progress.threadId, admitted),
      );
    this.#receiptsStored = this.#receiptsStored.then(save).catch((error) => this.#report("storing a receipt", error));
  }

  /** Codex refuses a message for a turn that has just ended. That, an exit and a lost lease are told by the ending. */
  #report(during: string, error: unknown): void {
    if ([CodexRefusedError, CodexExitedError, LeaseLostError].some((kind) => error instanceof kind)) return;
    reportFault(this.options.emit, during, this.claim.turn)(error);
  }
}
