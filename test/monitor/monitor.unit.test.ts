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
  const codex = { caughtUp: nothing, readTurn: nothing, interrupt, stopCommands: nothing, unload };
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

  /** Gives the function that ends the turn. */
  function start(id: string, carryOn?: () => Promise<string>) {
    const relay = relays.register({ turn: { id, session: "s", agent: "main" } } as never);
    const expected = monitor.expect("thread", relay, () => {});
    const live = expected.accepted(`codex-${id}`, { clientId: id, text: "Go" } as never, listener as never, carryOn);
    return async (reason: "completed" | "prompt_error" | "aborted") => {
      live.end({ reason, promptError: null });
      await expected.close();
      return (await live.ending).reason;
    };
  }
  const tell = (id: string, event: object) =>
    monitor.onEvent({ threadId: "thread", turnId: `codex-${id}`, ...event } as never);
  return { monitor, unload, interrupt, start, tell };
}

test.for(["completed", "prompt_error"] as const)(
  "when an ended turn is aborted during the next, the thread is unloaded once that one has ended as %s",
  async (reason) => {
    const { monitor, unload, start } = monitored();
    await start("first")("completed");
    const endSecond = start("second");
    await monitor.stopWork("s", "first");
    expect(unload).not.toHaveBeenCalled();
    await endSecond(reason);
    expect(unload.mock.calls).toEqual([["thread"]]);
  },
);

test("a turn that is aborted just as it goes on from a dropped model call is interrupted once it has", async () => {
  const { interrupt, start, tell } = monitored();
  const next = deferred<string>();
  const end = start("first", () => next.promise);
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
  const end = start("first", async () => {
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
