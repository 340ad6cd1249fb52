import { setImmediate as settled } from "node:timers/promises";
import { expect, test, vi } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { Monitor } from "../../src/monitor/monitor.ts";
import { Recorder } from "../../src/record/recorder.ts";
import { Ledger } from "../../src/relay/ledger.ts";
import { Relays } from "../../src/relay/relays.ts";

const LONG_MS = 3_600_000;
const nothing = async () => undefined;
const listener = { onReceipt() {} };
const RECEIPT = { type: "receipt", clientId: "first" };
const DROPPED = {
  type: "turnEnded",
  report: { status: "failed", failure: { wasDropped: true }, messages: [], receipts: [] },
};

function monitored() {
  const emit = () => {};
  const relays = new Relays({ graceMs: LONG_MS, ttlMs: LONG_MS, subagentMaxMs: LONG_MS }, emit);
  const unload = vi.fn(nothing);
  const interrupt = vi.fn(nothing);
  const readTurn = vi.fn();
  const codex = { caughtUp: nothing, readTurn, interrupt, stopCommands: nothing, unload };
  const timing = {
    settleMs: LONG_MS,
    assistantIdleMs: LONG_MS,
    progressIdleMs: LONG_MS,
    terminalIdleMs: LONG_MS,
    turnTimeoutMs: LONG_MS,
  };
  const recorder = new Recorder({ item() {}, update() {}, flush: nothing }, 0);
  const monitor = new Monitor(codex, {
    relays,
    recorder,
    spend: { open() {}, charge() {}, overBudget: () => undefined },
    ledger: new Ledger(),
    timing,
    holdWorkspace: () => () => {},
    emit,
  });

  function start(id: string, carryOn?: () => Promise<string>) {
    const relay = relays.register({ turn: { id, session: "s", agent: "main" } } as never);
    const expected = monitor.expect("thread", relay, () => {});
    const live = expected.accepted(`codex-${id}`, { clientId: id, text: "Go" } as never, listener as never, carryOn);
    const end = async (reason: "completed" | "prompt_error" | "aborted") => {
      live.end({ reason, promptError: null });
      await expected.close();
      return (await live.ending).reason;
    };
    return { live, end };
  }
  const tell = (id: string, event: object) =>
    monitor.onEvent({ threadId: "thread", turnId: `codex-${id}`, ...event } as never);
  return { monitor, unload, interrupt, readTurn, start, tell };
}

test.for(["completed", "prompt_error"] as const)(
  "when an ended turn is aborted during the next, the thread is unloaded once that one has ended as %s",
  async (reason) => {
    const { monitor, unload, start } = monitored();
    await start("first").end("completed");
    const second = start("second");
    await monitor.stopWork("s", "first");
    expect(unload).not.toHaveBeenCalled();
    await second.end(reason);
    expect(unload.mock.calls).toEqual([["thread"]]);
  },
);

test("a turn that is aborted just as it goes on from a dropped model call is interrupted once it has", async () => {
  const { interrupt, start, tell } = monitored();
  const next = deferred<string>();
  const { end } = start("first", () => next.promise);
  tell("first", RECEIPT);
  tell("first", DROPPED);
  const ended = end("aborted");
  next.resolve("codex-next");
  await settled();
  expect(interrupt).not.toHaveBeenCalled();
  tell("next", { type: "turnStarted" });
  expect(await ended).toBe("aborted");
  expect(interrupt.mock.calls).toEqual([["thread", "codex-next"]]);
});

test.for([
  { when: "Codex never took its input", received: false, refuses: false, tries: 0 },
  { when: "Codex refuses to go on", received: true, refuses: true, tries: 1 },
  { when: "Codex drops every call", received: true, refuses: false, tries: 5 },
])("a dropped model call fails the turn if $when", async ({ received, refuses, tries }) => {
  const { start, tell } = monitored();
  let tried = 0;
  const { end } = start("first", async () => {
    tried++;
    if (refuses) throw new Error("Refused.");
    return `codex-${tried}`;
  });
  if (received) tell("first", RECEIPT);
  for (const id of ["first", "1", "2", "3", "4", "5"]) {
    tell(id, DROPPED);
    await settled();
  }
  expect([await end("completed"), tried]).toEqual(["prompt_error", tries]);
});

test("what a script began before a dropped model call is still the turn's own work", async () => {
  const { monitor, start, tell } = monitored();
  const { live } = start("first", async () => "codex-next");
  tell("first", RECEIPT);
  tell("first", DROPPED);
  await settled();
  tell("first", { type: "hookStarted", hook: "PreToolUse", runId: "run" });
  expect(live.log.hadEffect).toBe(true);
  expect(monitor.work("s")).toEqual([]);
});

test("a question to Codex that a dropped model call overtakes is asked again, about the call that follows", async () => {
  const { readTurn, start, tell } = monitored();
  const { live } = start("first", async () => "codex-next");
  readTurn.mockResolvedValueOnce(DROPPED.report).mockResolvedValueOnce({ ...DROPPED.report, status: "running" });
  tell("first", RECEIPT);
  const report = live.consult();
  tell("first", DROPPED);
  expect(await report).toMatchObject({ status: "running" });
  expect(readTurn).toHaveBeenLastCalledWith("thread", "codex-next");
});

test("a receipt counts that only the report of a dropped model call brings", () => {
  const { start, tell } = monitored();
  const { live } = start("first", async () => "codex-next");
  const onReceipt = vi.fn();
  tell("first", RECEIPT);
  live.log.expectSteer({ clientId: "first/2", text: "More" }, onReceipt);
  tell("first", { ...DROPPED, report: { ...DROPPED.report, receipts: ["first/2"] } });
  expect(onReceipt).toHaveBeenCalledOnce();
});
