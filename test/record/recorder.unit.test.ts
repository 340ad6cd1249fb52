// Orders of events that the real Codex gives only by chance, on fake time.
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import fc from "fast-check";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Bus } from "../../src/base/bus.ts";
import { translate } from "../../src/codex/translate.ts";
import { itemSchema } from "../../src/model/item.ts";
import { Clip } from "../../src/record/clip.ts";
import { Recorder } from "../../src/record/recorder.ts";
import { StreamDecoder } from "../../src/record/stream-parts.ts";
import { RecordWriter } from "../../src/record/writer.ts";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

function recording(outputChars = 1000) {
  const stored = [];
  const store = {
    isDown: false,
    isOutage: () => true,
    record: {
      write: async (entries) => (store.isDown ? Promise.reject(new Error("down")) : stored.push(...entries)),
    },
  };
  const recorder = new Recorder(new RecordWriter({ store, bus: new Bus(), emit: () => {} }), outputChars);
  const of = { turn: { id: "turn" }, fence: 1 };
  const hear = (happening) => recorder.observe(of, { ...happening, threadId: "thread", turnId: "t" }, false);
  const notify = (method, params) => hear(translate(method, params));
  return {
    store,
    stored,
    hear,
    notify,
    stop: () => recorder.stopAllBut(of, new Set()),
    end: () => recorder.endStream(of),
    allow(toolCallId, toolName, params) {
      const decision = { action: "allow", rule: "default", reason: "" };
      recorder.decided(of, { codexTurnId: "t", toolCallId, toolName, params, cwd: "/", ...decision });
    },
    command(when: "started" | "completed", id, command, rest = {}) {
      const item = { type: "commandExecution", id, command: `sh -c '${command}'`, cwd: "/", exitCode: null, ...rest };
      notify(`item/${when}`, { item });
    },
    async items() {
      await vi.advanceTimersByTimeAsync(100);
      const newest = new Map(stored.flatMap(({ item }) => (item ? [[item.id, itemSchema.parse(item)]] : [])));
      return [...newest.values()];
    },
    stream() {
      const decoder = new StreamDecoder();
      return stored.flatMap(({ part }) => (part ? decoder.decode(JSON.parse(JSON.stringify(part))) : []));
    },
  };
}

test("a clip keeps a text's start and end within its limit, however the text was split", () => {
  const chunks = fc.array(fc.string({ unit: "binary", maxLength: 40, size: "max" }));
  const property = fc.property(chunks, fc.nat(120), (texts, limit) => {
    const { text, isCut } = texts.reduce((clip, each) => clip.add(each), new Clip(limit));
    const whole = texts.join("");
    const [start, end = ""] = text.split("\n[… left out …]\n");

    expect(isCut).toBe(whole.length > limit);
    expect(text.isWellFormed() && text.length <= limit).toBe(true);
    expect(text.length).toBeGreaterThanOrEqual(isCut ? limit - 2 : whole.length);
    if (!isCut || limit > 20) expect([whole.startsWith(start), whole.endsWith(end)]).toEqual([true, true]);
  });
  fc.assert(property, { seed: 16, numRuns: 500 });
});

test("a command that prints 360 MB over an hour is written a few dozen times", async () => {
  const { allow, command, hear, stored, items } = recording();
  allow("c", "exec", { command: "yes" });
  command("started", "c", "yes");
  const chunk = "y".repeat(100_000);
  for (let second = 0; second < 3600; second++) {
    hear({ type: "toolOutput", itemId: "c", text: chunk + second });
    await vi.advanceTimersByTimeAsync(1000);
  }
  command("completed", "c", "yes", { exitCode: 0 });

  expect(await items()).toMatchObject([{ output: expect.stringMatching(/^y+\n.*\ny+3599$/), truncated: true }]);
  expect(JSON.stringify(stored).length).toBeLessThan(150_000);
});

test("the stream gives each version of an output whole, and stores each piece once", async () => {
  const { allow, command, hear, stored, stream } = recording();
  allow("c", "exec", { command: "make" });
  command("started", "c", "make");
  for (const text of ["one\n", "two\n"]) {
    hear({ type: "toolOutput", itemId: "c", text });
    await vi.advanceTimersByTimeAsync(1000);
  }
  command("completed", "c", "make", { exitCode: 0, aggregatedOutput: "one\ntwo\nthree\n" });
  await vi.advanceTimersByTimeAsync(100);

  const outputs = stream().flatMap(({ update }) => update.item?.output ?? []);
  expect(outputs).toEqual(["", "one\n", "one\ntwo\n", "one\ntwo\nthree\n"]);
  expect(JSON.stringify(stored.map(({ part }) => part)).match(/one/g)).toHaveLength(1);
});

test("a call is refused only once Codex has had its decision, and is taken up again if it starts after all", async () => {
  const { allow, command, hear, items } = recording();
  allow("c", "exec", { command: "ls" });
  hear({ type: "usage" });
  expect(await items()).toMatchObject([{ status: "running" }]);
  hear({ type: "hookCompleted", runId: "pre-tool-use:c" });
  hear({ type: "usage" });
  expect(await items()).toMatchObject([{ status: "refused" }]);
  command("started", "c", "ls");
  expect(await items()).toMatchObject([{ status: "running", endedAt: null }]);
});

test("a script's call after its turn is late, is not in the stream, and does not stay running", async () => {
  const { allow, hear, end, items, stream } = recording();
  hear({ type: "turnEnded", report: { status: "completed" } });
  await end();
  allow("c", "exec", { command: "rm -rf x" });
  await vi.advanceTimersByTimeAsync(5000);

  expect(await items()).toMatchObject([{ status: "refused", late: true }]);
  expect(stream()).toEqual([]);
});

test("calls under one id are items of their own, and a repeated notification is none", async () => {
  const { allow, command, items } = recording();
  for (const name of ["slow", "quick"]) allow("c", "exec", { command: name });
  command("started", "c", "slow");
  command("completed", "c", "quick", { exitCode: 1 });
  for (const _ of [1, 2]) command("completed", "c", "slow", { exitCode: 0 });

  expect(await items()).toMatchObject([
    { id: "c", command: "slow", status: "completed" },
    { id: "c#2", command: "quick", status: "failed" },
  ]);
});

test("a huge patch makes an item of bounded size", async () => {
  const { allow, items } = recording();
  const file = (at: number) => `*** Add File: f${at}\n${"+line\n".repeat(300)}`;
  allow("c", "apply_patch", {
    command: `*** Begin Patch\n${Array.from({ length: 1500 }, (_, at) => file(at)).join("")}`,
  });
  const [{ changes, truncated }] = await items();

  expect([changes.length, changes.map(({ diff }) => diff).join("").length, truncated]).toEqual([1000, 4000, true]);
});

test("an MCP tool's result is kept without its images, and a compaction is an item", async () => {
  const { allow, notify, items } = recording();
  const content = [
    { type: "text", text: "Found." },
    { type: "image", data: "AAAA" },
  ];
  allow("c", "mcp__docs__find", { q: "x" });
  const call = { type: "mcpToolCall", id: "c", server: "docs", tool: "find", arguments: {}, result: { content } };
  for (const item of [call, { type: "contextCompaction", id: "k" }])
    for (const when of ["started", "completed"]) notify(`item/${when}`, { item });

  expect(await items()).toMatchObject([
    { toolName: "mcp__docs__find", input: '{"q":"x"}', output: "Found.\n[image]", status: "completed" },
    { type: "compaction", status: "completed" },
  ]);
});

test("an outage of the store holds the turn's ending back, and loses nothing", async () => {
  const { allow, command, store, end, items, stream } = recording();
  store.isDown = true;
  allow("c", "exec", { command: "ls" });
  await vi.advanceTimersByTimeAsync(2000);
  command("completed", "c", "ls", { exitCode: 0 });
  await expect(end()).rejects.toThrow("down");
  store.isDown = false;
  await vi.advanceTimersByTimeAsync(1000);

  expect(await items()).toMatchObject([{ status: "completed" }]);
  expect(stream().map(({ id }) => id)).toEqual([1, 2, 3]);
});

test("once nothing of a turn can run, its record holds on to none of its words", async () => {
  vi.useRealTimers();
  setFlagsFromString("--expose-gc");
  const record = recording();
  const said = ["commentary", "unmarked"].map((phase) => {
    const item = { kind: "message", id: phase, text: "Private.", phase };
    record.hear({ type: "itemCompleted", item });
    return new WeakRef(item);
  });
  record.stop();
  await new Promise(setImmediate);
  runInNewContext("gc")();
  expect(said.map((item) => item.deref())).toEqual([undefined, undefined]);
  await record.end();
});
