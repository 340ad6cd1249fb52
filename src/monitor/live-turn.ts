import { deferred, ignore, within } from "../base/async.ts";
import type { CodexEvent, TurnReport } from "../codex/events.ts";
import type { Emit } from "../model/events.ts";
import type { Ending, TurnRef } from "../model/turn.ts";
import { codexExited, endingOf, timedOut } from "./endings.ts";
import { type Input, TurnLog, type TurnLogListener } from "./turn-log.ts";
import { type Signal, Watchdog, type WatchdogTiming } from "./watchdog.ts";

/** Codex, as one turn sees it. */
export interface TurnControl {
  caughtUp(): Promise<void>;
  read(): Promise<TurnReport | undefined>;
  interrupt(): Promise<void>;
  /** Has Codex call the model again, after it dropped a call and failed the turn. Gives whether it does. */
  carryOn?(): Promise<boolean>;
}

export interface TurnListener extends Omit<TurnLogListener, "onSignal"> {
  /** Called once. From then on the turn wants to hear of the session's next one, through `nextTurnQueued`. */
  onWaitingForUser(): void;
}

export interface LiveTurnOptions {
  turn: TurnRef;
  input: Input;
  timing: WatchdogTiming;
  codex: TurnControl;
  listener: TurnListener;
  emit: Emit;
  /** The watchdog ends nothing. Its first finding is told, and after that only Codex ends the turn. */
  observes?: boolean;
  /** Called the moment the ending is known, before anything is awaited. */
  onEnding(ending: Ending): void;
}

const ASK_MS = 5000;
// These two count from the moment that Codex accepted the turn.
const START_WAIT_MS = 15_000;
const RECEIPT_WAIT_MS = 2000;
const INTERRUPT_WAIT_MS = 3000;
const MAX_DROPPED_CALLS = 5;

/** A turn that Codex has accepted: its log and its watchdog, given a timer. It reaches exactly one ending. */
export class LiveTurn {
  readonly log: TurnLog;
  readonly #watchdog: Watchdog;
  readonly #ending = deferred<Ending>();
  readonly #received = deferred();
  #acceptedAt = performance.now();
  #started = deferred();
  #dropsLeft = MAX_DROPPED_CALLS;
  #goesOn = deferred<boolean>();
  #ended = false;
  #timer: NodeJS.Timeout | undefined;
  #timerAt = Number.POSITIVE_INFINITY;
  #requests = 0;
  #hasWaited = false;
  #hasObserved = false;

  constructor(private readonly options: LiveTurnOptions) {
    this.#watchdog = new Watchdog(options.timing, this.#acceptedAt);
    this.log = new TurnLog(options.input, {
      ...options.listener,
      onSignal: (signal) => this.#observe(signal),
      onReceipt: () => {
        this.#stopWaiting();
        options.listener.onReceipt();
      },
    });
    this.#arm();
  }

  get ending(): Promise<Ending> {
    return this.#ending.promise;
  }

  /** Settles once Codex's present turn is over, and says whether another has taken its place. */
  get goesOn(): Promise<boolean> {
    return this.#goesOn.promise;
  }

  /** Events still count after the ending, until the turn is stored: an abort can race an answer or a receipt. */
  apply(event: CodexEvent): void {
    const { log } = this;
    if (event.type === "turnEnded" && this.#mayCarryOn(event.report)) {
      void this.#carryOn(event);
      return;
    }
    log.apply(event);
    if (event.type === "turnStarted") this.#started.resolve();
    if (!log.report) return;
    this.#stopWaiting();
    this.end(endingOf(log.report));
  }

  /** Tells the watchdog that Codex waits for the gateway, until the returned function is called. */
  openRequest(kind: "hook" | "tool", ofSubagent = false): () => void {
    if (ofSubagent && !this.#watchdog.waitsForSubagents) return ignore;
    const id = `request:${++this.#requests}`;
    // A hook has deadlines of its own, an approval's among them.
    this.#observe({ type: "opened", id, work: "request", durationMs: kind === "hook" ? Number.POSITIVE_INFINITY : 0 });
    return () => this.#observe({ type: "closed", id });
  }

  get waitsForUser(): boolean {
    return !this.#ended && this.#watchdog.waitsForUser;
  }

  nextTurnQueued(): void {
    this.#observe({ type: "nextTurnQueued" });
  }

  subagentWorked(): void {
    this.#observe({ type: "subagentWorked" });
  }

  /** The first ending stands. */
  end(ending: Ending): void {
    if (this.#ended) return;
    this.#ended = true;
    clearTimeout(this.#timer);
    this.options.onEnding(ending);
    this.#ending.resolve(ending);
    this.#goesOn.resolve(false);
  }

  codexExited(how: string): void {
    this.#stopWaiting();
    this.end(codexExited(how, this.log.toolsRun));
  }

  /** Stops a turn that Codex may still be running. */
  async interrupt(): Promise<void> {
    // Codex ignores an interrupt until the turn has started, and one before the receipt leaves the thread in doubt.
    await within(this.#remaining(START_WAIT_MS), this.#started.promise);
    await within(this.#remaining(RECEIPT_WAIT_MS), this.#received.promise);
    if (!this.log.report) await within(INTERRUPT_WAIT_MS, this.options.codex.interrupt());
  }

  /** Asks Codex about the turn, and takes from the answer what the notifications did not bring. */
  async consult(): Promise<TurnReport | undefined> {
    const report = await within(ASK_MS, this.options.codex.read());
    if (report) this.log.absorb(report);
    return report;
  }

  /** Without a receipt, the model might go on from a thread that lacks the input. */
  #mayCarryOn({ failure }: TurnReport): boolean {
    const isPossible = this.options.codex.carryOn !== undefined && this.#dropsLeft > 0 && !this.#ended;
    return isPossible && failure?.wasDropped === true && this.log.received;
  }

  /** To the caller and the watchdog, this is one more of Codex's own retries. */
  async #carryOn(failed: Extract<CodexEvent, { type: "turnEnded" }>): Promise<void> {
    const { threadId, turnId } = failed;
    this.#dropsLeft--;
    this.#acceptedAt = performance.now();
    this.#started = deferred();
    this.log.absorb(failed.report);
    this.apply({ type: "retrying", threadId, turnId });
    this.apply({ type: "threadActive", threadId, turnId });
    if (!(await this.options.codex.carryOn?.())) {
      this.#dropsLeft = 0;
      this.apply(failed);
    } else if (!this.#ended) {
      this.#goesOn.resolve(true);
      this.#goesOn = deferred();
    }
  }

  #stopWaiting(): void {
    this.#started.resolve();
    this.#received.resolve();
  }

  #remaining(waitMs: number): number {
    return Math.max(0, this.#acceptedAt + waitMs - performance.now());
  }

  #observe(signal: Signal): void {
    if (this.#ended) return;
    this.#watchdog.observe(signal, performance.now());
    this.#arm();
    if (this.#hasWaited || !this.#watchdog.waitsForUser) return;
    this.#hasWaited = true;
    this.options.listener.onWaitingForUser();
  }

  // Most signals only put the alarm off. The timer is then left to fire early and be set again.
  #arm(): void {
    const { at } = this.#watchdog.alarm();
    if (this.#ended || this.#hasObserved || at >= this.#timerAt) return;
    clearTimeout(this.#timer);
    this.#timerAt = at;
    this.#timer = setTimeout(() => void this.#ring(), Math.max(1, Math.ceil(at - performance.now())));
  }

  async #ring(): Promise<void> {
    // No second timer is set while this one is being answered.
    this.#timerAt = Number.NEGATIVE_INFINITY;
    await this.options.codex.caughtUp();
    const alarm = this.#watchdog.alarm();
    if (!this.#ended && alarm.at <= performance.now()) {
      const report = alarm.ask ? await this.consult() : undefined;
      // What came in meanwhile may have changed the question.
      if (!this.#ended && this.#watchdog.alarm().trigger === alarm.trigger) this.#judge(report);
    }
    this.#timerAt = Number.POSITIVE_INFINITY;
    this.#arm();
  }

  #judge(report: TurnReport | undefined): void {
    const { turn, codex, emit } = this.options;
    const next = this.#watchdog.judge(report?.status, performance.now());
    if (this.options.observes && next && next.action !== "ended") {
      this.#hasObserved = true;
      if ("silence" in next)
        emit({
          type: "observed",
          turn,
          wouldBe: next.action === "release" ? "released" : "timed_out",
          ...next.silence,
        });
    } else if (next?.action === "release") {
      emit({ type: "watchdog.released", turn, ...next.silence });
      this.end({ reason: "released", promptError: null });
      codex.interrupt().catch(ignore);
    } else if (next?.action === "yield") {
      emit({ type: "turn.yielded", turn });
      this.end({ reason: "completed", promptError: null });
      codex.interrupt().catch(ignore);
    } else if (next?.action === "time_out") {
      emit({ type: "watchdog.timed_out", turn, ...next.silence });
      this.end(timedOut(next.silence, this.log.toolsRun, report !== undefined));
    } else if (next && report) {
      this.log.report = report;
      this.end(endingOf(report));
    }
  }
}
