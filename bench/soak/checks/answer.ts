// Promise 2, from outside: one ending and one delivery id for each turn, and the ending that its fault calls for.
import {
  type Attempt,
  type Evidence,
  groupBy,
  type ModelCall,
  type Outage,
  type Turn,
  type Verdict,
  type Violation,
} from "../evidence.ts";
import type { PlannedTurn } from "../plan.ts";
import { LATENESS_MS, WATCHDOG } from "../timing.ts";
import { sentence, turnOf } from "../words.ts";

const SUCCESSES = ["completed", "released"];
// A busy Codex can be slower with `turn/completed` than the soak's short timers allow, but not as a rule.
const MAX_SHARE_RELEASED_WITHOUT_FAULT = 0.1;

export function checkAnswers({ plan, turns, told, attempts, modelCalls, outages, log }: Evidence): Verdict {
  const turnsOf = groupBy(turns, ({ message }) => turnOf(message));
  const callsOf = groupBy(modelCalls, ({ n }) => n);
  const deliveries = attempts.filter(({ type }) => type === "turn.ended");
  const deliveriesOf = groupBy(deliveries, ({ n }) => n);
  const deliveriesUnder = groupBy(attempts, ({ id }) => id);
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
    const namesakes = deliveriesUnder(deliveriesOf(n)[0]?.id ?? "");
    if (namesakes.some((other) => other.n < n || (other.n === n && other.type !== "turn.ended"))) {
      yield "the ending was delivered under the id of an earlier delivery";
    }
    const kills = outages.filter((outage) => overlaps(turn, outage));
    const lastCall = callsOf(n).at(-1);
    yield* endingProblems(planned, turn, kills, lastCall);
    if (lastCall && kills.length === 0) yield* timingProblems(planned, turn, lastCall);
  }

  const violations: Violation[] = plan.flatMap((planned) =>
    [...problemsOf(planned)].map((problem) => ({ n: planned.n, problem })),
  );
  const undisturbed = plan.flatMap(({ n, fault }) => (fault ? [] : turnsOf(n)));
  const released = undisturbed.filter(({ terminalReason }) => terminalReason === "released");
  const releases = `${released.length} of ${undisturbed.length} turns with no fault were released`;
  if (released.length > MAX_SHARE_RELEASED_WITHOUT_FAULT * undisturbed.length) violations.push({ problem: releases });

  const ids = new Set(deliveries.map(({ id }) => id));
  return {
    title: "No finished answer stays stuck, and no live work is cut off",
    examined: `${turns.length} turns against ${ids.size} delivery ids in ${deliveries.length} attempts\n${releases}`,
    violations,
  };
}

function* deliveryProblems(turn: Turn, attempts: Attempt[]): Generator<string> {
  const ids = new Set(attempts.map(({ id }) => id));
  if (ids.size > 1) yield `the ending was delivered under ${ids.size} ids`;
  if (!attempts.some(({ accepted }) => accepted)) yield "the ending never reached the webhook";
  const other = attempts.find(({ data }) => endingOf(data) !== endingOf(turn));
  if (other) yield `the webhook was told ${endingOf(other.data)}`;
}

function* endingProblems(planned: PlannedTurn, turn: Turn, kills: Outage[], lastCall?: ModelCall): Generator<string> {
  const reason = turn.terminalReason ?? "";
  const allowed = [...endingsFor(planned), ...kills.flatMap((kill) => endingsAfter(kill, turn))];
  if (!allowed.includes(reason)) {
    const loss =
      lastCall?.answeredAt !== undefined && turn.reply === null ? ", and the model's finished answer is lost" : "";
    yield `it ended ${reason} in place of ${allowed.join(" or ")}${loss}`;
  }
  if (SUCCESSES.includes(reason) && turn.reply !== sentence("answer", planned.n))
    yield "it succeeded without its answer";
}

function* timingProblems({ fault }: PlannedTurn, turn: Turn, { answeredAt, hungAt }: ModelCall): Generator<string> {
  const endedAt = Date.parse(turn.endedAt ?? "");
  if (hungAt !== undefined) {
    const silentMs = endedAt - hungAt;
    const lateMs = silentMs - WATCHDOG.progressIdleMs;
    if (lateMs < 0 || lateMs > LATENESS_MS) yield `it was ended after ${silentMs} ms of silence`;
  }
  if (answeredAt === undefined) return;
  // When the end of an item is lost too, the item stays open, and only the last deadline is left.
  const deadline = fault === "dropped_notifications" ? WATCHDOG.terminalIdleMs : WATCHDOG.assistantIdleMs;
  const waitedMs = endedAt - answeredAt;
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
