// The state of each promise, judged from the counts of a window of time.
import type { Tone } from "./events.ts";

export interface Evidence {
  kind: string;
  one: string;
  many?: string;
  /** What even one such event says about the promise. Such evidence is left out while there is none. */
  means?: "warn" | "bad";
}

export interface Pledge {
  keeper: string;
  text: string;
  /** The first is what the promise was put to the test on. */
  evidence: [Evidence, ...Evidence[]];
}

export const PROMISES: Pledge[] = [
  {
    keeper: "Relay",
    text: "No tool runs without a decision.",
    evidence: [
      { kind: "tool.decided", one: "decision" },
      { kind: "tool.decided:deny", one: "denial" },
      { kind: "tool.unenforced", one: "unenforced tool", means: "bad" },
      { kind: "hook.failed", one: "failed hook", means: "warn" },
      { kind: "relay.unauthorized", one: "wrong credential", means: "warn" },
    ],
  },
  {
    keeper: "Watchdog",
    text: "No finished answer stays stuck, and no live work is cut off.",
    evidence: [
      { kind: "turn.ended", one: "turn ended", many: "turns ended" },
      { kind: "turn.ended:released", one: "release" },
      { kind: "turn.ended:timed_out", one: "timeout", means: "warn" },
      { kind: "turn.ended:codex_exited", one: "lost with Codex", many: "lost with Codex", means: "warn" },
      { kind: "turn.ended:gateway_restarted", one: "lost to a restart", many: "lost to a restart", means: "warn" },
    ],
  },
  {
    keeper: "Binding",
    text: "No turn runs on a thread that has missed part of the conversation.",
    evidence: [
      { kind: "binding.decided", one: "check" },
      { kind: "binding.decided:stale", one: "stale thread caught", many: "stale threads caught" },
      { kind: "turn.ended:stale_rejected", one: "turn rejected", many: "turns rejected", means: "warn" },
    ],
  },
];

export function standingOf({ evidence }: Pledge, total: (kind: string) => number): { tone: Tone; label: string } {
  const seen = evidence.filter(({ kind }) => total(kind) > 0);
  if (seen.some(({ means }) => means === "bad")) return { tone: "bad", label: "Broken" };
  if (seen.some(({ means }) => means === "warn")) return { tone: "warn", label: "Needs a look" };
  return seen.length > 0 ? { tone: "good", label: "Kept" } : { tone: "quiet", label: "Nothing yet" };
}
