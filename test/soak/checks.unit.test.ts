// A sound run, written out by its evidence, and the ways in which each check must fail when that is spoiled.
import { createHash } from "node:crypto";
import { describe, expect, test } from "vitest";
import { checkDisk } from "../../bench/soak/checks/disk.ts";
import { checkFaults } from "../../bench/soak/checks/faults.ts";
import { checkFeatures } from "../../bench/soak/checks/features.ts";
import { checkProcess } from "../../bench/soak/checks/process.ts";
import { checkPromises } from "../../bench/soak/checks/promises.ts";
import { checkReleases } from "../../bench/soak/checks/releases.ts";
import { checkReplicas } from "../../bench/soak/checks/replicas.ts";
import type { Evidence, Turn, Verdict } from "../../bench/soak/evidence.ts";
import { attachmentOf } from "../../bench/soak/labels.ts";
import { report } from "../../bench/soak/report.ts";
import { WATCHDOG } from "../../bench/soak/timing.ts";

const iso = (ms: number) => new Date(ms).toISOString();

function soundRun() {
  const turn = (n: number) => ({
    id: `turn-${n}`,
    session: "a",
    message: `prompt#${n}`,
    status: "ended",
    terminalReason: "completed",
    promptError: null as string | null,
    reply: `This is answer#${n}` as string | null,
    binding: { decision: n === 0 ? "fresh" : "project", omitted: 0 },
    startedAt: iso(1000 * n),
    endedAt: iso(1000 * n + 900),
  });
  const turns = [turn(0), turn(1)];
  const said = ["prompt#0", "answer#0", "outside#0.0", "prompt#1", "answer#1"];
  return {
    plan: [
      { n: 0, session: "a", tool: "shell", fault: "outside_message", moment: "called", seed: "" },
      { n: 1, session: "a", moment: "called", seed: "" },
    ],
    injections: [{ fault: "outside_message", n: 0 }],
    outages: [],
    // The three accounts of a turn share one object, so that a case can change its ending in one place.
    turns,
    told: new Map(turns.entries()),
    attempts: turns.map((data, n) => ({ n, id: `msg-${n}`, type: "turn.ended", data, accepted: true })),
    posted: [{ n: 0, seq: 3, text: "outside#0.0" }],
    transcripts: new Map([["a", said.map((text, index) => ({ seq: index + 1, text }))]]),
    audit: [{ turnId: "turn-0", params: { command: "echo ran >> tool-0.txt" }, action: "allow", at: iso(100) }],
    files: [{ n: 0, writes: 1, writtenAt: 200 }],
    modelCalls: [
      { n: 0, isFirst: true, labels: said.slice(0, 1) },
      { n: 0, isFirst: false, labels: said.slice(0, 1), answeredAt: 800 },
      { n: 1, isFirst: true, labels: said.slice(0, 4), answeredAt: 1800 },
    ],
    subagents: [],
    wrapped: [],
    wire: [],
    log: [],
  } as unknown as Evidence;
}

type Spoil = (run: Evidence) => unknown;

function problemsAfter(spoil: Spoil) {
  const run = soundRun();
  spoil(run);
  return Object.entries(checkPromises(run)).flatMap(([name, { violations }]) =>
    violations.map(({ problem }) => `${name}: ${problem}`),
  );
}

const set = (target: object | undefined, fields: object) => Object.assign(target ?? {}, fields);
const again = <T>(list: T[], fields: object = {}) => list.push({ ...list.at(-1), ...fields } as T);

function killed(of: "codex" | "gateway", from: number, ending: object): Spoil {
  return (run) => [run.outages.push({ of, replica: "a", from, to: from + 50 }), set(run.turns[1], ending)];
}

function denied(tool: string, rule: string): Spoil {
  return (run) => [set(run.plan[0], { tool }), set(run.audit[0], { action: "deny", rule }), run.files.pop()];
}

function abortedSubagent(fields: object): Spoil {
  return (run) => run.subagents.push({ n: 0, watchedUntil: 2000, abortedAt: 3000, ...fields });
}

function timedOutAfter(ms: number): Spoil {
  return (run) => [
    set(run.plan[1], { fault: "hung_before_answer" }),
    set(run.modelCalls[2], { answeredAt: undefined, hungAt: 1000 }),
    set(run.turns[1], { terminalReason: "timed_out", endedAt: iso(1000 + ms) }),
  ];
}

const FAILURES: [string, Spoil][] = [
  ["decision: a tool ran, and its turn has no audit row", (run) => run.audit.pop()],
  ["decision: a tool ran, and its turn has no audit row", (run) => set(run.audit[0], { turnId: "turn-1" })],
  ["decision: a tool ran against a denial", (run) => set(run.audit[0], { action: "deny" })],
  ["decision: a command that the firewall forbids", (run) => set(run.plan[0], { tool: "denied_shell" })],
  ["decision: a tool ran 2 times", (run) => [set(run.files[0], { writes: 2 }), again(run.audit)]],
  ["decision: a tool ran before its decision", (run) => set(run.files[0], { writtenAt: 50 })],
  ["decision: a tool of a successful turn was allowed, and did nothing", (run) => run.files.pop()],
  ["decision: a successful turn called a tool", (run) => [run.files.pop(), run.audit.pop()]],
  [
    "decision: a tool ran, and its turn has no audit row",
    (run) => again(run.attempts, { type: "turn.message", id: "interim" }),
  ],
  ["decision: a tool of a successful turn was denied by the rule soak", denied("shell", "soak")],
  ["decision: a tool of a successful turn was denied by the rule error", denied("denied_shell", "error")],
  ["answer: the ending was delivered under the id of an earlier", (run) => set(run.attempts[1], { id: "msg-0" })],
  ["answer: its subagent was cut off", (run) => run.subagents.push({ n: 1, watchedUntil: 5000 })],
  ["answer: the abort of its subagent left its command", abortedSubagent({ leftRunning: ["its command"] })],
  ["answer: its subagent called the model after the abort", abortedSubagent({ lastCalledAt: 60_000 })],
  [
    "answer: it ended gateway_restarted",
    (run) => [
      killed("gateway", 1500, { terminalReason: "gateway_restarted" })(run),
      run.wire.push({ at: 1000, replica: "b", n: 1, method: "turn/start", handling: "passed" }),
    ],
  ],
  ["answer: it was ended after 100 ms of silence", timedOutAfter(100)],
  ["answer: it was ended after 60000 ms of silence", timedOutAfter(60_000)],
  ["answer: the turn is lost", (run) => run.turns.pop()],
  ["answer: one request became 2 turns", (run) => again(run.turns)],
  ["answer: the turn is still running", (run) => set(run.turns[1], { status: "running" })],
  ["answer: the caller was told nothing", (run) => run.told.delete(1)],
  ["answer: the turn was run again", (run) => again(run.modelCalls)],
  ["answer: the ending was delivered under 2 ids", (run) => again(run.attempts, { id: "other" })],
  ["answer: the ending never reached the webhook", (run) => set(run.attempts[1], { accepted: false })],
  ["answer: the webhook was told", (run) => again(run.attempts, { data: { ...run.turns[1], reply: null } })],
  [
    "answer: the log has the turn end more than once",
    (run) => [run.log.push({ level: "info", msg: "turn.ended", turnId: "turn-1" }), again(run.log)],
  ],
  ["answer: it ended timed_out", (run) => set(run.turns[1], { terminalReason: "timed_out" })],
  ["answer: it ended completed in place of budget_exceeded", (run) => set(run.plan[0], { tool: "over_budget" })],
  ["answer: it ended budget_exceeded", (run) => set(run.turns[1], { terminalReason: "budget_exceeded" })],
  ["answer: it ended completed in place of released", (run) => set(run.plan[1], { fault: "hung_after_answer" })],
  ["answer: it succeeded without its answer", (run) => set(run.turns[1], { reply: null })],
  ["answer: its answer was stuck for 58200 ms", (run) => set(run.turns[1], { endedAt: iso(60_000) })],
  ["answer: it ended codex_exited", killed("codex", 5000, { terminalReason: "codex_exited" })],
  ["answer: it ended codex_exited", killed("gateway", 1500, { terminalReason: "codex_exited" })],
  ["answer: it ended startup_failed", killed("codex", 1500, { terminalReason: "startup_failed" })],
  ["conversation: the model was not shown outside#0.0", (run) => run.modelCalls[2]?.labels.splice(2, 1)],
  [
    "conversation: the model was not shown prompt#0",
    (run) => [set(run.turns[1], { binding: { decision: "rotate", omitted: 1 } }), run.modelCalls[2]?.labels.shift()],
  ],
  ["conversation: the model was shown more than once answer#0", (run) => run.modelCalls[2]?.labels.push("answer#0")],
  ["conversation: the model was shown another session's", (run) => run.modelCalls[2]?.labels.push("prompt#7")],
  ["conversation: the transcript lacks outside#0.0", (run) => run.transcripts.get("a")?.splice(2, 1)],
  ["conversation: the transcript lacks answer#1", (run) => run.transcripts.get("a")?.pop()],
  ["conversation: the transcript has answer#1 twice", (run) => again(run.transcripts.get("a") ?? [])],
];

const EXCUSED: [string, Spoil][] = [
  ["a sound run", () => {}],
  ["a delivery that is repeated under its id", (run) => again(run.attempts)],
  ["a turn that a kill cut short", killed("gateway", 1500, { terminalReason: "gateway_restarted" })],
  [
    "a turn that its budget stopped",
    (run) => [set(run.plan[0], { tool: "over_budget" }), set(run.turns[0], { terminalReason: "budget_exceeded" })],
  ],
  ["a command that the firewall denied", denied("denied_shell", "soak")],
  ["a subagent that an abort stopped", abortedSubagent({ leftRunning: [], lastCalledAt: 2500 })],
  ["a silent turn that was ended on time", timedOutAfter(WATCHDOG.progressIdleMs + 100)],
];

describe("the checks of the promises", () => {
  test.each(FAILURES)("report %s", (problem, spoil) => {
    expect(problemsAfter(spoil)).toEqual([expect.stringContaining(problem)]);
  });

  test.each(EXCUSED)("pass %s", (_name, spoil) => {
    expect(problemsAfter(spoil)).toEqual([]);
  });
});

test("a fault counts only where it struck, and a kill only if a turn felt it", () => {
  const run = soundRun();
  const missing = () => checkFaults(run).violations.map(({ problem }) => problem.split(" ")[0]);
  set(run.plan[1], { fault: "dropped_completion" });
  expect(missing()).not.toContain("outside_message");
  set(run.plan[0], { fault: "killed_codex" });
  run.injections.push({ fault: "killed_codex", n: 0 });
  expect(missing()).toEqual(expect.arrayContaining(["dropped_completion", "killed_codex"]));

  run.wire.push({ at: 0, n: 1, method: "turn/completed", handling: "dropped" });
  set(run.turns[0], { terminalReason: "codex_exited" });
  expect(missing()).not.toContain("dropped_completion");
  expect(missing()).not.toContain("killed_codex");
});

const problemsIn = ({ violations }: Verdict) => violations.map(({ problem }) => problem);

/** In an isolated session, message 2 brings an attachment into turn 1. Turn 3 is a wrapped client's. */
function featureRun() {
  const run = soundRun();
  const digest = createHash("sha256").update(attachmentOf(2, "").bytes).digest("hex");
  again(run.plan, { n: 2, steers: true, tool: "attachment" });
  for (const planned of run.plan) planned.agent = "isolated";
  set(run.files[0], { owner: "a" });
  set(run.turns[1], { reply: "This is answer#2" });
  run.told.set(2, run.turns[1] as Turn);
  run.transcripts.get("a")?.splice(-1, 1, { seq: 5, text: "prompt#2" }, { seq: 6, text: "answer#2" });
  again(run.modelCalls, { n: 2, labels: [...(run.modelCalls[2]?.labels ?? []), "prompt#2"] });
  again(run.audit, { turnId: "turn-1", params: { command: "sha256sum >> tool-2.txt" } });
  again(run.files, { n: 2, text: `${digest}  attached-2.bin\n` });

  again(run.plan, { n: 3, session: "w", agent: "wrapped", steers: false, tool: "shell" });
  again(run.turns, { id: "turn-3", session: "w", message: "prompt#3", reply: "This is answer#3" });
  again(run.audit, { turnId: "turn-3", params: { command: "echo ran >> tool-3.txt" } });
  again(run.files, { n: 3, owner: undefined });
  run.wrapped.push({ n: 3, from: 5000, to: 6000, endings: [{ status: "completed" }], answers: ["This is answer#3"] });
  return run;
}

describe("the checks of isolated, steered and wrapped turns", () => {
  const after = (spoil: Spoil) => {
    const run = featureRun();
    spoil(run);
    return [...Object.values(checkPromises(run)), ...checkFeatures(run)].flatMap(problemsIn);
  };
  const loseLink: Spoil = (run) => run.outages.push({ of: "gateway", replica: "a", from: 5500, to: 5600 });
  const deniedAsUnknown =
    (fault?: string): Spoil =>
    (run) => [set(run.plan[3], { fault }), set(run.audit[2], { turnId: null, action: "deny" }), run.files.pop()];
  const overBudget =
    (ending: object): Spoil =>
    (run) => [set(run.plan[3], { tool: "over_budget" }), set(run.wrapped[0], { endings: [ending] })];

  test.each<[string, Spoil]>([
    ["the steered message reached the model 2 times", (run) => again(run.modelCalls)],
    ["the steered message reached the model 0 times", (run) => run.modelCalls.pop()],
    ["the model was shown more than once prompt#2", (run) => run.modelCalls[3]?.labels.push("prompt#2")],
    ["the transcript has prompt#2 twice", (run) => again(run.transcripts.get("a") ?? [], { text: "prompt#2" })],
    ["the transcript lacks prompt#2", (run) => run.transcripts.get("a")?.splice(4, 1)],
    ["also ran as a turn of its own", (run) => again(run.turns, { id: "turn-2", message: "prompt#2" })],
    ["joined a turn that was not running", (run) => run.told.set(2, run.turns[0] as Turn)],
    ["no steered message joined", (run) => run.told.delete(2)],
    ["it succeeded without its answer", (run) => set(run.turns[1], { reply: "This is answer#1" })],
    ["its shell did not read the attachment's bytes", (run) => set(run.files[1], { text: "" })],
    ["its file is in the workspace of the host", (run) => set(run.files[0], { owner: undefined })],
    ["its file is in the workspace of b", (run) => set(run.files[0], { owner: "b" })],
    ["has no audit row for it", (run) => run.audit.shift()],
    ["has no audit row for it", (run) => [loseLink(run), run.audit.pop()]],
    ["was allowed, and did nothing", (run) => run.files.pop()],
    ["a successful turn called a tool", deniedAsUnknown()],
    ["the client got 0 endings", (run) => [loseLink(run), run.wrapped[0]?.endings.pop()]],
    ["the client got 2 endings", (run) => again(run.wrapped[0]?.endings ?? [])],
    ["the client was told", (run) => set(run.wrapped[0], { endings: [{ status: "interrupted" }] })],
    ["the client was told", (run) => run.wrapped[0]?.answers.pop()],
    ["the client was told", overBudget({ status: "completed" })],
    ["the client was told", overBudget({ status: "failed", error: "It timed out." })],
    ["is stored 0 times", (run) => run.turns.pop()],
    ["is stored 2 times", (run) => again(run.turns, { id: "rest" })],
    ["is stored with no ending", (run) => set(run.turns[2], { status: "running" })],
  ])("report %s", (problem, spoil) => {
    expect(after(spoil)).toContainEqual(expect.stringContaining(problem));
  });

  test.each<[string, Spoil]>([
    ["a sound run", () => {}],
    ["a wrapped turn that a restart split", (run) => [loseLink(run), again(run.turns, { id: "rest" })]],
    ["a tool that had no gateway to ask", (run) => [loseLink(run), run.files.pop(), run.audit.pop()]],
    ["a call that was denied before its stalled turn was known", deniedAsUnknown("delayed_notifications")],
    ["a client that is told of its budget", overBudget({ status: "failed", error: "budget.turnTokens is 50000" })],
  ])("pass %s", (_name, spoil) => {
    expect(after(spoil)).toEqual([]);
  });
});

test("turns with no fault may not be released as a rule", () => {
  const released = soundRun();
  set(released.turns[1], { terminalReason: "released" });
  const among = (sound: number) => problemsIn(checkReleases([released, ...Array.from({ length: sound }, soundRun)]));
  expect([among(8), among(9)]).toEqual([["that is over a tenth"], []]);
});

test("/readyz must name a full disk and recover, and only a harmed thread may be replaced as damaged", () => {
  const run = soundRun();
  const whileFull = { status: 503, body: "ENOSPC: no space left on device" };
  run.outages.push({ of: "disk", replica: "a", from: 5000, to: 6000, whileFull, onceFreed: { status: 200, body: "" } });
  expect(problemsIn(checkDisk(run))).toEqual([]);

  set(run.outages[0], { whileFull: { status: 503, body: "Codex is down" }, onceFreed: whileFull });
  run.log.push({ level: "warn", msg: "binding.decided", turnId: "turn-1", reason: "damaged" });
  expect(problemsIn(checkDisk(run))).toEqual([
    expect.stringContaining("on a full disk"),
    expect.stringContaining("once the disk was freed"),
    "its sound thread was replaced as damaged",
  ]);
  run.injections.push({ fault: "file_cut_at_line", n: 1 });
  expect(problemsIn(checkDisk(run))).toHaveLength(2);
});

test("a session must move between replicas, and a turn may not", () => {
  const after = (...starts: [number, string][]) => {
    const wire = starts.map(([n, replica]) => ({
      at: 0,
      n,
      replica,
      method: "turn/start",
      handling: "passed" as const,
    }));
    return problemsIn(checkReplicas({ ...soundRun(), wire }));
  };
  expect(after([0, "a"], [1, "b"])).toEqual([]);
  expect(after([0, "a"], [1, "a"])).toEqual(["no session moved to the other replica"]);
  expect(after([0, "a"], [1, "a"], [1, "b"])).toEqual(["it ran on both replicas"]);
});

test("an internal fault, a bad exit and a process left behind are each reported", () => {
  const run = soundRun();
  run.log.push({ level: "error", msg: "codex.down" });
  expect(checkProcess(run, { codes: [0], leftBehind: [] }).violations).toEqual([]);
  run.log.push({ level: "error", msg: "telemetry failed" }, { level: "stderr", msg: "MaxListenersExceededWarning" });
  expect(checkProcess(run, { codes: [0, 1], leftBehind: ["codex"] }).violations).toHaveLength(4);
});

test("a violation is printed with its turn's notifications and history", () => {
  const evidence = soundRun();
  evidence.modelCalls[2]?.labels.shift();
  evidence.wire.push({ at: 1040, n: 1, method: "turn/completed", handling: "dropped" });
  const printed = report({ evidence, verdicts: Object.values(checkPromises(evidence)) });
  expect(printed).toContain("turn 1: the model was not shown prompt#0");
  expect(printed).toContain("0 (outside_message, fresh, completed)");
  expect(printed).toContain("40 turn/completed DROPPED");
});
