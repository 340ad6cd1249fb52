import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import ts from "typescript";
import { expect, onTestFinished, test } from "vitest";
import { checkLevels, readLevel } from "../../bench/soak/levels.ts";

const source = readFileSync(new URL("../../bench/soak/probe.ts", import.meta.url), "utf8");
const compiled = ts.transpile(source, { target: ts.ScriptTarget.ES2023, module: ts.ModuleKind.ES2022 });
const PROBE = `data:text/javascript,${encodeURIComponent(compiled)}`;

/** What the check says of a probed process that runs `work` between two readings. */
async function problemsAfter(work: string, relays: string[] = []) {
  const program = `process.stdin.on("data", async () => { ${work}; console.log("done"); }); console.log("ready");`;
  const child = spawn(process.execPath, ["--expose-gc", "--import", PROBE, "--eval", program], {
    stdio: ["pipe", "pipe", "pipe", "ipc"],
  });
  onTestFinished(() => void child.kill("SIGKILL"));
  const spoke = () => once(child.stdout ?? child, "data");
  await spoke();
  const start = await readLevel(child, [], true);
  child.stdin?.write("go");
  await spoke();
  const final = await readLevel(child, relays, true);
  return checkLevels({ fresh: start, warm: start, final, turns: 1 }).violations.map(({ problem }) => problem);
}

test("garbage, and timers that fired or were cleared, are no leak", async () => {
  const work = `new Array(1e6).fill(0.5); clearTimeout(setTimeout(() => {}, 1e6));
    await new Promise((resolve) => setTimeout(resolve, 1))`;
  expect(await problemsAfter(work)).toEqual([]);
});

test.each([
  ["an unreferenced timer", "setInterval(() => {}, 4321).unref()", /^timers .*1 4321 ms/],
  ["a promised timer", 'require("timers/promises").setTimeout(1e6, 0, { ref: false })', /^timers .*1 1000000 ms/],
  ["an open file", 'require("fs").openSync("/dev/zero")', /^descriptors .*\/dev\/zero/],
  ["a child", 'require("child_process").spawn("cat")', /^processes .*1 cat/],
  ["objects", "globalThis.kept = new Array(1e6).fill(0.5)", /^live heap memory grew/],
  ["buffers", "globalThis.kept = Buffer.alloc(2 ** 27, 1)", /^resident memory grew/],
])("%s that stays is reported", async (_name, work, problem) => {
  expect(await problemsAfter(work)).toContainEqual(expect.stringMatching(problem));
});

test("a relay that stays is reported", async () => {
  expect(await problemsAfter("", ["grace"])).toEqual(["relays left over: 1 (1 grace)"]);
});
