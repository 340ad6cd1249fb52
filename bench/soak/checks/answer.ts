// Promise 2, from outside: one ending and one delivery id for each turn, and the ending that its fault calls for.
import {
  type Attempt,
  type Evidence,
  groupBy,
  isSuccess,
  joinedTurn,
  type ModelCall,
  type Outage,
  overlaps,
  type Subagent,
  type Turn,
  type Verdict,
  violationsOf,
} from "../evidence.ts";
import { sentence, turnOf } from "../labels.ts";
import type { PlannedTurn } from "../plan.ts";
import { LATENESS_MS, WATCHDOG } from "../timing.ts";
import { FULL_DISK } from "./disk.ts";

const SUCCESSES = ["completed", "released"];

export function checkAnswers(evidence: Evidence): Verdict {
  const { plan, turns, told, attempts, modelCalls, subagents, files, outages, wire, log } = evidence;
  const wireOf = groupBy(wire, ({ n }) => n);
  const turnsIn = groupBy(turns, ({ session }) => session);
  const turnsOf = groupBy(turns, ({ message }) => turnOf(message));
  const callsOf = groupBy(modelCalls, ({ n }) => n);
  const deliveries = attempts.filter(({ type }) => type === "turn.ended");
  const deliveriesOf = groupBy(deliveries, ({ n }) => n);
  const deliveriesUnder = groupBy(attempts, ({ id }) => id);
  const loggedEndings = groupBy(log, ({ msg, turnId }) => msg === "turn.ended" && turnId);

  function* problemsOf(planned: PlannedTurn): Generator<string> {
    const { n } = planned;
    const [turn, ...duplicates] = turnsOf(n);
    if (!turn) return yield "the turn is lost";
    if (duplicates.length > 0) yield `one request became ${duplicates.length + 1} turns`;
    if (turn.status !== "ended") return yield `the turn is still ${turn.status}`;
    if (endingOf(told.get(n)) !== endingOf(turn)) yield `the caller was told ${endingOf(told.get(n))}`;
    if (loggedEndings(turn.id).length > 1) yield "the log has the turn end more than once";
    // A steered message runs as a turn if a kill comes before its receipt is stored, though the model may have had it.
    const wasRequeued = planned.steers && turnsOf(n - 1).some((first) => outages.some((each) => overlaps(first, each)));
    if (callsOf(n).filter(({ isFirst }) => isFirst).length > (wasRequeued ? 2 : 1)) yield "the turn was run again";
    yield* deliveryProblems(turn, deliveriesOf(n));
    const sameId = deliveriesUnder(deliveriesOf(n)[0]?.id ?? "");
    if (sameId.some((other) => other.n < n || (other.n === n && other.type !== "turn.ended"))) {
      yield "the ending was delivered under the id of an earlier delivery";
    }
    // What happens to one replica excuses nothing on the other.
    const own = outages.filter((outage) => wireOf(n).every(({ replica }) => replica === outage.replica));
    const during = own.filter((outage) => overlaps(turn, outage));
    const answered = joinedTurn(evidence, n + 1)?.id === turn.id ? (plan[n + 1] as PlannedTurn) : planned;
    const lastCall = callsOf(answered.n).at(-1);
    yield* endingProblems(planned, turn, during, lastCall);
    if (isSuccess(turn) && turn.reply !== replyTo(answered)) yield "it succeeded without its answer";
    if (lastCall && during.length === 0) yield* timingProblems(planned, turn, lastCall, turnsIn(turn.session));
    const subagent = subagents.find((each) => each.n === n);
    if (subagent)
      yield* subagentProblems(
        subagent,
        turn,
        own,
        files.some((file) => file.n === n),
      );
  }

  // A wrapped client's turn, and a message that joined another's, have checks of their own.
  const ownTurns = plan.filter(({ n, agent }) => agent !== "wrapped" && !joinedTurn(evidence, n));
  const ids = new Set(deliveries.map(({ id }) => id));
  return {
    title: "No finished answer stays stuck, and no live work is cut off",
    examined: `${turns.length} turns against ${ids.size} delivery ids in ${deliveries.length} attempts`,
    violations: violationsOf(ownTurns, problemsOf),
  };
}

function* deliveryProblems(turn: Turn, attempts: Attempt[]): Generator<string> {
  const ids = new Set(attempts.map(({ id }) => id));
  if (ids.size > 1) yield `the ending was delivered under ${ids.size} ids`;
  if (!attempts.some(({ accepted }) => accepted)) yield "the ending never reached the webhook";
  const other = attempts.find(({ data }) => endingOf(data) !== endingOf(turn));
  if (other) yield `the webhook was told ${endingOf(other.data)}`;
}

function* endingProblems(planned: PlannedTurn, turn: Turn, outages: Outage[], lastCall?: ModelCall): Generator<string> {
  const reason = turn.terminalReason ?? "";
  const allowed = [...endingsFor(planned), ...outages.flatMap((outage) => endingsAfter(outage, turn))];
  if (!allowed.includes(reason)) {
    const loss =
      lastCall?.answeredAt !== undefined && turn.reply === null ? ", and the model's finished answer is lost" : "";
    yield `it ended ${reason} in place of ${allowed.join(" or ")}${loss}`;
  }
}

function replyTo({ n, tool }: PlannedTurn): string | null {
  if (tool === "question") return null;
  const answer = sentence("answer", n);
  return tool === "partial_answer" ? `${sentence("partial", n)}\n\n${answer}` : answer;
}

/** A subagent that outlives its turn works on until that turn is aborted, and no longer. */
function* subagentProblems(subagent: Subagent, turn: Turn, outages: Outage[], hasFile: boolean): Generator<string> {
  const { watchedUntil, abortedAt = Number.POSITIVE_INFINITY, lastCalledAt = 0, leftRunning = [] } = subagent;
  if (watchedUntil === undefined) return;
  const wasKilled = outages.some(({ from, to }) => to >= Date.parse(turn.startedAt ?? "") && from <= watchedUntil);
  if (isSuccess(turn) && !hasFile && !wasKilled) yield "its subagent was cut off";
  if (leftRunning.length > 0) yield `the abort of its subagent left ${leftRunning.join(" and ")}`;
  if (lastCalledAt > abortedAt + LATENESS_MS) yield "its subagent called the model after the abort";
}

function* timingProblems({ fault }: PlannedTurn, turn: Turn, call: ModelCall, session: Turn[]): Generator<string> {
  const { answeredAt, hungAt, sleptAt } = call;
  const endedAt = Date.parse(turn.endedAt ?? "");
  if (sleptAt !== undefined) {
    const behind = session.filter(({ id, startedAt }) => id !== turn.id && Date.parse(startedAt ?? "") >= endedAt);
    const queuedAt = Math.min(...behind.map(({ createdAt }) => Date.parse(createdAt)));
    const waitedMs = endedAt - Math.max(sleptAt, queuedAt);
    if (waitedMs > LATENESS_MS) yield `the reply to its question waited for ${waitedMs} ms`;
  }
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

function endingsFor({ fault, tool }: PlannedTurn): string[] {
  if (tool === "over_budget") return ["budget_exceeded"];
  if (fault === "hung_before_answer") return ["timed_out"];
  if (fault === "hung_after_answer" || fault === "dropped_completion") return ["released"];
  return fault === "abort" ? ["aborted", ...SUCCESSES] : SUCCESSES;
}

function endingsAfter({ of }: Outage, { promptError }: Turn): string[] {
  if (of === "gateway") return ["gateway_restarted"];
  if (of === "disk") return FULL_DISK.test(promptError ?? "") ? ["startup_failed", "turn_start_failed"] : [];
  // The second is for a turn whose thread was still being opened.
  return promptError?.includes("Codex exited") ? ["codex_exited", "startup_failed"] : ["codex_exited"];
}

function endingOf(turn: Partial<Turn> | undefined): string {
  return turn ? JSON.stringify([turn.id, turn.terminalReason, turn.reply, turn.endedAt]) : "nothing";
}
