// What steering, attachments, isolation and the wrapper promise beyond the three promises.
import { createHash } from "node:crypto";
import { type Evidence, isSuccess, joinedTurn, lostItsLink, type Verdict, violationsOf } from "../evidence.ts";
import { attachmentOf, sentence, turnOf } from "../labels.ts";
import type { PlannedTurn } from "../plan.ts";

export function checkFeatures(evidence: Evidence): Verdict[] {
  return [checkSteering(evidence), checkFiles(evidence), checkWrapped(evidence)];
}

/** The third promise's check counts its copies in each request and in the transcript. */
function checkSteering(evidence: Evidence): Verdict {
  const { plan, turns, modelCalls } = evidence;
  const steers = plan.filter(({ steers }) => steers);
  const joined = steers.filter(({ n }) => joinedTurn(evidence, n));

  function* problemsOf({ n }: PlannedTurn): Generator<string> {
    const turn = joinedTurn(evidence, n);
    const times = modelCalls.filter((call) => call.n === n && call.isFirst).length;
    if (turnOf(turn?.message ?? "") !== n - 1) yield "the steered message joined a turn that was not running";
    if (turns.some(({ message }) => turnOf(message) === n)) yield "the steered message also ran as a turn of its own";
    if (times > 1 || (times === 0 && isSuccess(turn))) yield `the steered message reached the model ${times} times`;
  }

  const violations = violationsOf(joined, problemsOf);
  if (joined.length === 0) violations.push({ problem: "no steered message joined a running turn" });
  return {
    title: "A steered message reaches the model once",
    examined: `${joined.length} of ${steers.length} joined a running turn, and the others ran by themselves`,
    violations,
  };
}

/** The first promise's check finds a successful turn that wrote no file. */
function checkFiles({ plan, files }: Evidence): Verdict {
  const fileOf = new Map(files.map((file) => [file.n, file]));
  const wrote = plan.filter(({ n }) => fileOf.has(n));

  function* problemsOf({ n, session, agent, tool, seed }: PlannedTurn): Generator<string> {
    const { text = "", owner } = fileOf.get(n) ?? {};
    if (owner !== (agent === "isolated" ? session : undefined))
      yield `its file is in the workspace of ${owner ?? "the host"}`;
    if (
      tool === "attachment" &&
      !text.startsWith(createHash("sha256").update(attachmentOf(n, seed).bytes).digest("hex"))
    )
      yield "its shell did not read the attachment's bytes";
  }

  const attached = wrote.filter(({ tool }) => tool === "attachment").length;
  const isolated = wrote.filter(({ agent }) => agent === "isolated").length;
  return {
    title: "An attachment's bytes reach the shell, and an isolated session writes in its own workspace",
    examined: `${attached} attachments, and ${isolated} files of isolated sessions`,
    violations: violationsOf(wrote, problemsOf),
  };
}

function checkWrapped(evidence: Evidence): Verdict {
  const { plan, wrapped, turns } = evidence;

  function* problemsOf({ n, tool }: PlannedTurn): Generator<string> {
    const { endings = [], answers = [] } = wrapped.find((each) => each.n === n) ?? {};
    const [ending] = endings;
    if (!ending || endings.length > 1) return yield `the client got ${endings.length} endings`;
    // A gateway that has restarted counts the turn's tokens anew, so its watchdog is what ends the turn.
    const cause = lostItsLink(evidence, n) ? "" : "budget";
    const isRight =
      tool === "over_budget"
        ? ending.status === "failed" && ending.error?.includes(cause)
        : ending.status === "completed" && answers.at(-1) === sentence("answer", n);
    if (!isRight) yield `the client was told ${JSON.stringify({ ...ending, answers })}`;
    const stored = turns.filter(({ message }) => turnOf(message) === n);
    if (stored.length === 0 || (stored.length > 1 && !lostItsLink(evidence, n)))
      yield `the client's turn is stored ${stored.length} times`;
    if (stored.some(({ status }) => status !== "ended")) yield "the client's turn is stored with no ending";
  }

  const planned = plan.filter(({ agent }) => agent === "wrapped");
  return {
    title: "A wrapped client gets each turn's ending",
    examined: `${planned.length} turns, ${planned.filter(({ n }) => lostItsLink(evidence, n)).length} of them while the gateway was killed`,
    violations: violationsOf(planned, problemsOf),
  };
}
