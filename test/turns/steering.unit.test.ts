// The instants that real Codex cannot be made to hit: a receipt that races the turn's ending.
import { afterEach, expect, test, vi } from "vitest";
import { deferred, ignore } from "../../src/base/async.ts";
import { Bus } from "../../src/base/bus.ts";
import { CodexRefusedError } from "../../src/codex/rpc.ts";
import { toReport } from "../../src/codex/translate.ts";
import { Steering } from "../../src/turn/steering.ts";
import { Simulation } from "../watchdog/simulation.ts";

const steer = { turn: { id: "s", message: "More", createdAt: new Date().toISOString() } };
const turn = (status: string) => ({ id: "t", status, items: [] }) as never;

const EVENTS = {
  receipt: (sim: Simulation) => sim.notify("item/completed", { item: { type: "userMessage", clientId: "t/2" } }),
  output: (sim: Simulation) => sim.notify("item/started", { item: { type: "agentMessage", id: "m", text: "" } }),
  completion: (sim: Simulation) => sim.notify("turn/completed", { turn: turn("completed") }),
  release: (sim: Simulation) => sim.live.end({ reason: "released", promptError: null }),
  abort: (sim: Simulation) => sim.live.end({ reason: "aborted", promptError: null }),
  stopped: (sim: Simulation) => Object.assign(sim, { account: () => toReport(turn("interrupted")) }),
};

/** A running turn, for which one steered message waits. */
function steered(send: () => unknown) {
  const sim = new Simulation({ clientId: "t", text: "Go" });
  sim.notify("item/completed", { item: { type: "userMessage", clientId: "t" } });
  const store = {
    steers: { unconfirmed: async () => ["s"] },
    sessions: { lock: async () => ({ steer, seq: 2, input: "More" }) },
  };
  const options = { store, bus: new Bus(), recorder: { steered: ignore }, emit: ignore, send };
  const binding = { thread: { id: 1, sentSeq: 1 } };
  const steering = new Steering(options as never, { turn: { id: "t" } } as never, binding as never, sim.live);
  const over = new AbortController();
  steering.start(over.signal);
  return { sim, steering, over };
}

afterEach(() => void vi.useRealTimers());

test.for([
  ["receipt output completion", { steersTaken: ["s"], thread: { reach: 2 } }],
  ["receipt completion", { steersTaken: [], thread: { reach: 2, lostWords: true } }],
  ["release receipt output", { steersTaken: [], thread: { reach: 2, lostWords: true } }],
  ["abort receipt", { steersTaken: ["s"], thread: { reach: 2 } }],
  ["abort stopped", { steersTaken: [], thread: { reach: 1 } }],
  ["abort", { steersTaken: [], thread: { input: "unknown" } }],
] as const)("a steered message, and then: %s", async ([events, expected]) => {
  const sent = deferred();
  const { sim, steering, over } = steered(sent.resolve);
  await sent.promise;
  for (const event of events.split(" ")) {
    EVENTS[event as keyof typeof EVENTS](sim);
    if (sim.endings.length > 0) over.abort();
  }
  expect(await steering.finish(await sim.live.ending)).toEqual(expected);
});

test.for([
  { because: "it dropped a model call", message: "application network permission was revoked", sends: 2 },
  { because: "the model failed", message: "Overloaded.", sends: 1 },
])("a message that Codex refuses because $because is sent $sends time(s)", async ({ message, sends }) => {
  const send = vi.fn().mockRejectedValueOnce(new CodexRefusedError("no active turn to steer", -32600));
  const { sim, steering, over } = steered(send);
  await sim.until(1);
  sim.notify("turn/completed", { turn: { id: "t", status: "failed", items: [], error: { message } } });
  await sim.until(2);
  EVENTS.completion(sim);
  over.abort();
  await steering.finish(await sim.live.ending);
  expect(send).toHaveBeenCalledTimes(sends);
});
