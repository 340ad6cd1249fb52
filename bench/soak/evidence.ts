// All that the checks may look at. None of it comes from inside the gateway's process or from its database file.
import type { Injection } from "./injections.ts";
import type { PlannedTurn } from "./plan.ts";

export interface Turn {
  id: string;
  session: string;
  message: string;
  status: string;
  terminalReason: string | null;
  promptError: string | null;
  reply: string | null;
  binding: { decision: string } | null;
  startedAt: string | null;
  endedAt: string | null;
}

export interface Entry {
  seq: number;
  text: string;
}

export interface AuditRow {
  turnId: string | null;
  params: object;
  action: "allow" | "deny";
  rule: string;
  at: string;
}

export interface ModelCall {
  n: number;
  /** How many tools had returned in the turn. */
  round: number;
  /** Of everything in the request, repeats included. */
  labels: string[];
  answeredAt?: number;
  /** When it fell silent with no answer. */
  hungAt?: number;
}

/** A file that a tool wrote. */
export interface Mark {
  n: number;
  writes: number;
  writtenAt: number;
}

/** One request to the webhook. */
export interface Attempt {
  n: number;
  id: string;
  type: string;
  data: Partial<Turn>;
  accepted: boolean;
}

/** One message from Codex, and what the proxy did with it. */
export interface WireRecord {
  at: number;
  n: number;
  method: string;
  fate: Fate;
}

export type Fate = "passed" | "dropped" | "delayed";

/** From a kill -9 until the gateway was ready with a new Codex. */
export interface Outage {
  of: "codex" | "gateway";
  from: number;
  to: number;
}

export interface LogLine {
  level: string;
  msg: string;
  turnId?: string;
}

export interface Evidence {
  plan: PlannedTurn[];
  injections: Injection[];
  outages: Outage[];
  /** Each turn as its caller was given it, by its number. */
  told: Map<number, Turn>;
  /** The outside messages that the gateway acknowledged. */
  posted: (Entry & { n: number })[];
  /** These three are what the API gives once the run is over. */
  turns: Turn[];
  transcripts: Map<string, Entry[]>;
  audit: AuditRow[];
  modelCalls: ModelCall[];
  marks: Mark[];
  attempts: Attempt[];
  wire: WireRecord[];
  log: LogLine[];
}

export interface Violation {
  /** The planned turn that it concerns, if any. */
  n?: number;
  problem: string;
}

export interface Verdict {
  title: string;
  /** How much there was to check. */
  examined: string;
  violations: Violation[];
}

export function groupBy<T, Key>(values: T[], keyOf: (value: T) => Key): (key: Key) => T[] {
  const groups = new Map<Key, T[]>();
  for (const value of values) {
    const key = keyOf(value);
    if (!groups.get(key)?.push(value)) groups.set(key, [value]);
  }
  return (key) => groups.get(key) ?? [];
}
