// All that the checks may look at. None of it comes from inside the gateway's process or from its database file.
import type { Injection } from "./injections.ts";
import { turnOf } from "./labels.ts";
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
  createdAt: string;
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
  /** The model had put out nothing since its prompt. */
  isFirst: boolean;
  /** Of everything in the request, repeats included. */
  labels: string[];
  answeredAt?: number;
  /** When it fell silent with no answer. */
  hungAt?: number;
  /** When it went to sleep on its question. */
  sleptAt?: number;
}

/** A turn's subagent, as the model and `/proc` saw it. */
export interface Subagent {
  n: number;
  lastCalledAt?: number;
  /** When it came back from writing its file. */
  wroteAt?: number;
  /** When the caller stopped waiting for that, after the turn had ended. */
  watchedUntil?: number;
  /** It has a call to the model open that will get no answer. */
  isWaiting?: boolean;
  /** When the abort of its ended turn was answered, and what of it was still there long after. */
  abortedAt?: number;
  leftRunning?: string[];
}

/** A file that a tool wrote. */
export interface ToolFile {
  n: number;
  writes: number;
  writtenAt: number;
  text: string;
  /** The isolated session in whose workspace it is, if any. */
  owner?: string;
}

/** A turn as a client of the wrapper saw it. */
export interface WrappedTurn {
  n: number;
  from: number;
  to: number;
  endings: { status: string; error?: string }[];
  answers: string[];
}

/** One request to the webhook. */
export interface Attempt {
  n: number;
  id: string;
  type: string;
  data: Partial<Turn> & { text?: string };
  accepted: boolean;
}

/** A turn's start or a notification, and what the proxy did with it. */
export interface WireRecord {
  at: number;
  replica: string;
  n: number;
  method: string;
  handling: Handling;
}

export type Handling = "passed" | "dropped" | "delayed";

export interface Readiness {
  status: number;
  body: string;
}

/** From a kill -9, or the filling of the disk, until the gateway was ready again. */
export interface Outage {
  of: "codex" | "gateway" | "disk";
  replica: string;
  from: number;
  to: number;
  whileFull?: Readiness;
  onceFreed?: Readiness;
}

export interface LogLine {
  level: string;
  msg: string;
  turnId?: string;
  reason?: string;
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
  subagents: Subagent[];
  files: ToolFile[];
  wrapped: WrappedTurn[];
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

/** The replica to which the wrapper is linked. */
export const LINKED_REPLICA = "a";

export function violationsOf(plan: PlannedTurn[], problemsOf: (planned: PlannedTurn) => Iterable<string>): Violation[] {
  return plan.flatMap((planned) => [...problemsOf(planned)].map((problem) => ({ n: planned.n, problem })));
}

/** The turn that took a steered message, unless that ran as a turn of its own. */
export function joinedTurn({ plan, told }: Evidence, n: number): Turn | undefined {
  const turn = told.get(n);
  return plan[n]?.steers && turn && turnOf(turn.message) !== n ? turn : undefined;
}

/** Whether the wrapper's gateway was down during this turn of its client. */
export function lostItsLink({ wrapped, outages }: Evidence, n: number): boolean {
  const turn = wrapped.find((each) => each.n === n);
  const kills = outages.filter(({ of, replica }) => of === "gateway" && replica === LINKED_REPLICA);
  return turn !== undefined && kills.some(({ from, to }) => from <= turn.to && to >= turn.from);
}

export function overlaps({ startedAt, endedAt }: Turn, { from, to }: Outage): boolean {
  return Date.parse(startedAt ?? "") <= to && Date.parse(endedAt ?? "") >= from;
}

export function isSuccess(turn: Turn | undefined): boolean {
  return turn?.terminalReason === "completed" || turn?.terminalReason === "released";
}

export function groupBy<T, Key>(values: T[], keyOf: (value: T) => Key): (key: Key) => T[] {
  const groups = new Map<Key, T[]>();
  for (const value of values) {
    const key = keyOf(value);
    if (!groups.get(key)?.push(value)) groups.set(key, [value]);
  }
  return (key) => groups.get(key) ?? [];
}
