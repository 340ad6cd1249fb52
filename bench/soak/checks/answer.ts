// Promise 2, from outside: one ending and one delivery id for each turn, and the ending that its fault calls for.
import { type Attempt, type Evidence, groupBy, type Outage, type Turn, type Verdict } from "../evidence.ts";
import type { PlannedTurn } from "../plan.ts";
import { LATENESS_MS, WATCHDOG } from "../timing.ts";
import { sentence, turnOf } from "../words.ts";

const SUCCESSES = ["completed", "released"];

export function checkAnswers({ plan, turns, told, attempts, modelCalls, outages, log }: Evidence): Verdict {
  const turnsOf = groupBy(turns, ({ message }) => turnOf(message));
  const callsOf = groupBy(modelCalls, ({ n }) => n);
  const deliveries = attempts.filter(({ type }) => type === "turn.ended");
  const deliveriesOf = groupBy(deliveries, ({ n }) => n);
  const loggedEndings = groupBy(log, ({ msg, turnId }) => msg === "turn.ended" && turnId);

  function* problemsOf(planned: PlannedTurn): Generator<string> {
    const { n } = planned;
    const [turn, ...twins] = turnsOf(n);
    if (!turn) return yield "the turn is lost";
    if (twins.length > 0) yield `one request became ${twins.length + 1} turns`;
    if (turn.status !== "ended") return yield `the turn is still ${turn.status}`;
    if (endingOf(told.get(n)) !== endingOf(turn)) yield `the caller was told ${endingOf(told.get(n))}`;
    if (loggedEndings(turn.id).length > 1) yield "the log has the turn end more than once";
    if (callsOf(n).filter(({ round }) => round === 0).length > 1) yield "the turn was run again";
    yield* deliveryProblems(turn, deliveriesOf(n));
    const kills = outages.filter((outage) => overlaps(turn, outage));
    yield* endingProblems(planned, turn, kills, callsOf(n).at(-1)?.answeredAt);
  }

  const ids = new Set(deliveries.map(({ id }) => id));
  return {
    title: "No finished answer stays stuck, and no live work is cut off",
    examined: `${turns.length} turns against ${ids.size} delivery ids in ${deliveries.length} attempts`,
    violations: plan.flatMap((planned) => [...problemsOf(planned)].map((problem) => ({ n: planned.n, problem }))),
  };
}

function* deliveryProblems(turn: Turn, attempts: Attempt[]): Generator<string> {
  const ids = new Set(attempts.map(({ id }) => id));
  if (ids.size > 1) yield `the ending was delivered under ${ids.size} ids`;
  if (!attempts.some(({ accepted }) => accepted)) yield "the ending never reached the webhook";
  const other = attempts.find(({ data }) => endingOf(data) !== endingOf(turn));
  if (other) yield `the webhook was told ${endingOf(other.data)}`;
}

function* endingProblems(planned: PlannedTurn, turn: Turn, kills: Outage[], answeredAt?: number): Generator<string> {
  const { n, fault } = planned;
  const reason = turn.terminalReason ?? "";
  const allowed = [...endingsFor(planned), ...kills.flatMap((kill) => endingsAfter(kill, turn))];
  if (!allowed.includes(reason)) {
    const loss = answeredAt !== undefined && turn.reply === null ? ", and the model's finished answer is lost" : "";
    yield `it ended ${reason} in place of ${allowed.join(" or ")}${loss}`;
  }
  if (SUCCESSES.includes(reason) && turn.reply !== sentence("answer", n)) yield "it succeeded without its answer";
  if (answeredAt === undefined || kills.length > 0) return;
  // When the end of an item is lost too, the item stays open, and only the last deadline is left.
  const deadline = fault === "dropped_notifications" ? WATCHDOG.terminalIdleMs : WATCHDOG.assistantIdleMs;
  const waitedMs = Date.parse(turn.endedAt ?? "") - answeredAt;
  if (waitedMs > deadline + LATENESS_MS) yield `its answer was stuck for ${waitedMs} ms`;
}

function endingsFor({ fault }: PlannedTurn): string[] {
  if (fault === "hung_before_answer") return ["timed_out"];
  if (fault === "hung_after_answer" || fault === "dropped_completion") return ["released"];
  return fault === "abort" ? ["aborted", ...SUCCESSES] : SUCCESSES;
}

function endingsAfter({ of }: Outage, { promptError }: Turn): string[] {
  if (of === "gateway") return ["gateway_restarted"];
  // The second is for a turn whose thread was still being opened.
  return promptError?.includes("Codex exited") ? ["codex_exited", "startup_failed"] : ["codex_exited"];
}

function overlaps({ startedAt, endedAt }: Turn, { from, to }: Outage): boolean {
  return Date.parse(startedAt ?? "") <= to && Date.parse(endedAt ?? "") >= from;
}

function endingOf(turn: Partial<Turn> | undefined): string {
  return turn ? JSON.stringify([turn.id, turn.terminalReason, turn.reply, turn.endedAt]) : "nothing";
}
