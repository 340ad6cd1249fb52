// Promise 3: no turn runs on a thread that has missed part of the conversation.
import type { BindingDecision } from "../turn/turn.ts";

/** Why a thread can never be used again. */
export type Retirement =
  | "edited"
  | "rebind"
  | "reset"
  | "in_doubt"
  | "gone"
  | "busy"
  | "failing"
  | "agent_changed"
  | "instructions_changed"
  | "missed_entries"
  | "over_bound";

export type BindingReason = Retirement | "no_thread" | "moved" | "up_to_date" | "engine_failed";

export type StaleStrategy = "project" | "rotate" | "engine" | "reject";

/** What Codex fixes when a thread starts. */
export interface ThreadIdentity {
  agent: string;
  /** A digest of the agent's instructions and tools. */
  fingerprint: string;
}

export interface BoundThread extends ThreadIdentity {
  id: number;
  codexId: string | null;
  /** It has every conversation entry up to here, and its own echoes beyond. */
  seenSeq: number;
  awaitsReceipt: boolean;
  /** How many turns in a row have failed in a way that a new thread might cure. */
  failures: number;
  retired: Retirement | null;
}

export interface Situation {
  thread: BoundThread | undefined;
  ranElsewhere: boolean;
  wanted: ThreadIdentity;
  /** The conversation entries that the thread has not seen. */
  missed: "none" | "within_bound" | "over_bound";
  onStale: StaleStrategy;
}

export interface Ruling {
  decision: BindingDecision;
  reason: BindingReason;
  stale: boolean;
  /** Set when this ruling is the end of the thread. */
  retire?: Retirement;
}

// After one failure for length Codex compacts by itself. A second shows that this did not help.
const MAX_FAILURES = 2;

export function decide({ thread, ranElsewhere, wanted, missed, onStale }: Situation): Ruling {
  if (!thread || thread.retired === "reset") {
    if (ranElsewhere) return { decision: "rotate", reason: "moved", stale: false };
    return { decision: "fresh", reason: thread ? "reset" : "no_thread", stale: false };
  }
  const flaw = flawOf(thread, wanted);
  if (flaw) return rotate(flaw, flaw === "edited");
  if (missed === "none") return { decision: "resume", reason: "up_to_date", stale: false };
  if (onStale === "reject") return { decision: "reject", reason: "missed_entries", stale: true };
  if (missed === "over_bound") return rotate("over_bound", true);
  if (onStale === "rotate") return rotate("missed_entries", true);
  return { decision: onStale, reason: "missed_entries", stale: true };
}

export function rotate(reason: Retirement, stale: boolean): Ruling {
  return { decision: "rotate", reason, stale, retire: reason };
}

function flawOf(thread: BoundThread, wanted: ThreadIdentity): Retirement | undefined {
  if (thread.retired) return thread.retired;
  if (thread.awaitsReceipt) return "in_doubt";
  if (thread.agent !== wanted.agent) return "agent_changed";
  if (thread.fingerprint !== wanted.fingerprint) return "instructions_changed";
  if (thread.failures >= MAX_FAILURES) return "failing";
  return undefined;
}
