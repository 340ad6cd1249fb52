// Promise 2: no finished answer stays stuck, and no live work is cut off.
// This reads no clock and sets no timer. It takes signals with their time, and says when to look again and what then.
import type { Beat, TurnReport } from "../codex/events.ts";

export interface WatchdogTiming {
  settleMs: number;
  assistantIdleMs: number;
  progressIdleMs: number;
  terminalIdleMs: number;
  turnTimeoutMs: number;
}

export const TRIGGERS = [
  "thread_idle",
  "assistant_idle",
  "raw_assistant_idle",
  "progress_idle",
  "terminal_idle",
  "turn_timeout",
] as const;
export type Trigger = (typeof TRIGGERS)[number];

/** `output` is an item that the model is still writing; `request` is one that the gateway has yet to answer. */
export type Work = "output" | "tool" | "hook" | "request";

export type Signal =
  | { type: "answer"; raw: boolean }
  /** The model has gone on to something else, so an earlier answer was not its last word. */
  | { type: "continued" }
  | { type: "opened"; id: string; work: Work; codexTime?: number }
  | { type: "closed"; id: string }
  | { type: "pulse"; beat: Beat; codexTime: number }
  | { type: "modelOutput" | "toolOutput" | "roundEnded" | "retrying" | "threadIdle" | "threadActive" };

export type PulseState = "none" | "unnamed" | "streaming" | "ended";

export interface Alarm {
  at: number;
  trigger: Trigger;
  /** Whether to ask Codex about the turn before judging. */
  ask: boolean;
}

export interface Finding {
  trigger: Trigger;
  evidence: string;
  idleMs: number;
  pulse: PulseState;
}

/** `ended` means that Codex's own account, of a turn that did not succeed, is the ending. */
export type Verdict = { action: "release" | "time_out"; finding: Finding } | { action: "ended" };

export class Watchdog {
  readonly #open = new Map<string, { work: Work; codexTime: number }>();
  #answer: { raw: boolean; roundEnded: boolean; codexWorksOn: boolean } | undefined;
  #pulse: PulseState = "none";
  #unfinishedOutputs = 0;
  #idleSince: number | undefined;
  /** When each of the three idle clocks last started. */
  #lastStream: number;
  #lastProgress: number;
  #lastSound: number;

  constructor(
    private readonly timing: WatchdogTiming,
    private readonly startedAt: number,
  ) {
    this.#lastStream = this.#lastProgress = this.#lastSound = startedAt;
  }

  observe(signal: Signal, now: number): void {
    switch (signal.type) {
      case "threadIdle":
        this.#idleSince ??= now;
        return;
      case "threadActive":
        this.#idleSince = undefined;
        return;
      case "retrying":
        // No progress: Codex starts the response again, and what it had of it no longer stands.
        this.#answer = undefined;
        this.#closeAll(({ work }) => work === "output");
        return;
      case "pulse":
        this.#observeBeat(signal.beat, signal.codexTime, now);
        return;
      case "toolOutput":
        // A chatty command in the background must not hold a finished answer back.
        this.#lastProgress = this.#lastSound = now;
        return;
      case "answer":
        this.#answer = { raw: signal.raw, roundEnded: false, codexWorksOn: false };
        break;
      case "continued":
        this.#answer = undefined;
        break;
      case "opened":
        this.#open.set(signal.id, { work: signal.work, codexTime: signal.codexTime ?? Number.POSITIVE_INFINITY });
        break;
      case "closed":
        this.#open.delete(signal.id);
        break;
      case "roundEnded":
        if (this.#answer) this.#answer.roundEnded = true;
        // The round's tools have returned. What still runs is in the background.
        this.#closeAll(({ work }) => work !== "request");
        break;
      case "modelOutput":
        break;
    }
    this.#lastStream = this.#lastProgress = this.#lastSound = now;
  }

  /** The next moment at which the turn could be ended, if nothing happens first. */
  alarm(): Alarm {
    const { settleMs, assistantIdleMs, progressIdleMs, terminalIdleMs, turnTimeoutMs } = this.timing;
    const alarms: Alarm[] = [];
    if (this.#idleSince !== undefined) {
      alarms.push({ at: this.#idleSince + settleMs, trigger: "thread_idle", ask: true });
    } else if (this.#answerMayBeLast()) {
      const trigger = this.#answer?.raw ? "raw_assistant_idle" : "assistant_idle";
      const ask = this.#pulse === "ended";
      alarms.push({ at: this.#lastStream + assistantIdleMs, trigger, ask });
    }
    if (!this.#isWorking())
      alarms.push({ at: this.#lastProgress + progressIdleMs, trigger: "progress_idle", ask: true });
    alarms.push({ at: this.#lastSound + terminalIdleMs, trigger: "terminal_idle", ask: true });
    alarms.push({ at: this.startedAt + turnTimeoutMs, trigger: "turn_timeout", ask: true });
    return alarms.reduce((first, alarm) => (alarm.at < first.at ? alarm : first));
  }

  /** Rules on the alarm that is due, given what Codex said if it was asked and answered. No verdict means wait on. */
  judge(status: TurnReport["status"] | undefined, now: number): Verdict | undefined {
    const { at, trigger } = this.alarm();
    if (now < at) return undefined;
    const verdict = (action: "release" | "time_out", evidence: string): Verdict => ({
      action,
      finding: { trigger, evidence, idleMs: Math.round(now - this.#lastProgress), pulse: this.#pulse },
    });
    if (status === "completed") return verdict("release", "Codex says that the turn completed, and never announced it");
    if (status === "failed" || status === "interrupted") return { action: "ended" };

    switch (trigger) {
      case "thread_idle":
        if (status === undefined && this.#answer)
          return verdict("release", "the thread went idle after a final answer");
        // If the turn still runs, the notice was about an earlier one.
        this.#idleSince = status === "running" ? undefined : now;
        return undefined;
      case "assistant_idle":
      case "raw_assistant_idle":
        if (status !== "running" || this.#pulse !== "ended" || !this.#answer) {
          return verdict("release", RELEASE_EVIDENCE[this.#pulse]);
        }
        this.#answer.codexWorksOn = true;
        this.#lastStream = now;
        return undefined;
      default:
        return verdict("time_out", this.#describeWait());
    }
  }

  #observeBeat(beat: Beat, codexTime: number, now: number): void {
    if (beat === "keep_alive") return;
    if (beat === "request") {
      // Beats and notifications come through different pipes, so only Codex's clock can order them.
      this.#closeAll((open) => open.work === "tool" && open.codexTime < codexTime);
      this.#pulse = "streaming";
      this.#unfinishedOutputs = 0;
      // A retry is a request too, so this is no progress.
      return;
    }
    this.#lastStream = this.#lastProgress = now;
    this.#pulse = beat === "ended" || beat === "unnamed" ? beat : "streaming";
    // An unnamed event may be a keep-alive, so it cannot put off the last deadlines.
    if (beat !== "unnamed") this.#lastSound = now;
    if (beat === "item_begun") this.#unfinishedOutputs++;
    if (beat === "delta") this.#unfinishedOutputs ||= 1;
    if (beat === "item_done") this.#unfinishedOutputs = Math.max(0, this.#unfinishedOutputs - 1);
    if (beat === "ended") this.#unfinishedOutputs = 0;
  }

  #answerMayBeLast(): boolean {
    if (!this.#answer || this.#open.size > 0 || this.#unfinishedOutputs > 0) return false;
    const modelCalledAgain = this.#answer.roundEnded && (this.#pulse === "streaming" || this.#pulse === "unnamed");
    return !modelCalledAgain;
  }

  #isWorking(): boolean {
    if (this.#answer?.codexWorksOn && this.#pulse === "ended") return true;
    for (const { work } of this.#open.values()) if (work !== "output") return true;
    return false;
  }

  #describeWait(): string {
    const open = new Set([...this.#open.values()].map(({ work }) => WAITS[work]));
    if (open.size > 0) return `waiting for ${[...open].join(" and ")}`;
    return this.#pulse === "streaming" ? "the model's stream is open and silent" : "waiting for the model";
  }

  #closeAll(matches: (open: { work: Work; codexTime: number }) => boolean): void {
    for (const [id, open] of this.#open) if (matches(open)) this.#open.delete(id);
  }
}

const RELEASE_EVIDENCE: Record<PulseState, string> = {
  streaming: "the model's stream went silent after a final answer, with nothing unfinished",
  ended: "the model's stream ended after a final answer, and Codex does not say that it works on",
  unnamed: "the model's stream went silent after a final answer; its events have no names, so the timer decided",
  none: "nothing followed a final answer; there is no pulse, so the timer alone decided",
};

const WAITS: Record<Work, string> = {
  output: "the model to finish an item",
  tool: "a tool",
  hook: "a hook",
  request: "the gateway's own answer",
};
