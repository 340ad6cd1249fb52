// Promise 3: no turn runs on a thread that has missed part of the conversation.

import type { BindingReason, BoundThread, Retirement, ThreadIdentity } from "../model/thread.ts";
import type { BindingDecision } from "../model/turn.ts";

export type StaleStrategy = "project" | "rotate" | "engine" | "reject";

export interface Situation {
  /** This replica's newest thread for the session. */
  thread: BoundThread | undefined;
  /** The conversation entries that it has not seen; none once it is unbound. */
  missed: "none" | "within_bound" | "over_bound";
  /** The state of another replica's thread, if the session's last turn ran there. */
  elsewhere: "up_to_date" | "stale" | undefined;
  wanted: ThreadIdentity;
  onStale: StaleStrategy;
}

export interface Choice {
  decision: BindingDecision;
  reason: BindingReason;
  stale: boolean;
  /** Set when this choice is the end of the thread. */
  retire?: Retirement;
}

export function decide({ thread, missed, elsewhere, wanted, onStale }: Situation): Choice {
  const behind = missed !== "none";
  // Only a rebind or a reset lifts a rejection, so it comes before every other reason to leave the thread. Turns that
  // another replica ran are no cause for one: the thread that ran last is judged.
  if (onStale === "reject" && (elsewhere ? elsewhere === "stale" : behind)) {
    return { decision: "reject", reason: "missed_entries", stale: true };
  }
  if (!thread || thread.retired === "reset") {
    if (elsewhere) return { decision: "rotate", reason: "moved", stale: elsewhere === "stale" };
    return { decision: "fresh", reason: thread ? "reset" : "no_thread", stale: false };
  }
  const flaw = flawOf(thread, wanted);
  if (flaw) return rotate(flaw, behind || flaw === "edited");
  if (!behind) return { decision: "resume", reason: "up_to_date", stale: false };
  if (missed === "over_bound") return rotate("over_bound", true);
  if (onStale === "rotate") return rotate("missed_entries", true);
  if (onStale === "reject") return rotate("moved", true);
  return { decision: onStale, reason: "missed_entries", stale: true };
}

// How many turns in a row must have failed before the next failure is tried on a new thread, and before it is tried
// with less history. An outage that ends between two tries looks like a cure, so what may be one waits longer.
const FAILURES_BEFORE = { refusal: [1, 1], unclear: [2, 3], outage: [4, 5], race: [0, Infinity] } as const;

/** How much of the history new threads may quote, as they are tried in turn for a turn that has failed. */
export function trialShares(kind: keyof typeof FAILURES_BEFORE, { failures, seenSeq }: BoundThread): number[] {
  const [newThread, lessHistory] = FAILURES_BEFORE[kind];
  const less = [1 / 4, 1 / 16, 0];
  // The thread is new, and has nothing to lose.
  if (seenSeq === 0 && kind === "refusal") return less;
  return failures < newThread ? [] : failures < lessHistory ? [1] : [1, ...less];
}

/** A caller has parted the session from this thread, which therefore misses nothing. */
export function isUnbound({ retired }: BoundThread): boolean {
  return retired === "rebind" || retired === "reset";
}

export function rotate(reason: Retirement, stale: boolean): Choice {
  return { decision: "rotate", reason, stale, retire: reason };
}

function flawOf(thread: BoundThread, wanted: ThreadIdentity): Retirement | undefined {
  if (thread.retired) return thread.retired;
  if (thread.sentSeq !== null) return "in_doubt";
  if (thread.agent !== wanted.agent) return "agent_changed";
  if (thread.fingerprint !== wanted.fingerprint) return "instructions_changed";
  return undefined;
}
