import { readFileSync } from "node:fs";
import { join } from "node:path";
import { bundledCodex } from "../../src/codex/binary.ts";
import { PLAIN, startBare } from "./bare.ts";
import { BURST, type Lab, type Prompt } from "./lab.ts";
import { compare, median, type Row } from "./sampling.ts";
import { startTurnkeeper } from "./turnkeeper.ts";

const ROUNDS = 60;
const BURSTS = 9;

const ECHO_HOOK = {
  "hooks.PreToolUse": [{ hooks: [{ type: "command", command: "echo" }] }],
  bypass_hook_trust: true,
};

export async function hooks(lab: Lab): Promise<Row[]> {
  const folder = lab.folder();
  // Hooks are timed by Codex, so a tap keeps what it tells the gateway.
  const tap = join(folder.root, "tap.jsonl");
  const command = ["sh", "-c", '"$0" app-server | tee "$1"', bundledCodex(), tap];
  const ours = await startTurnkeeper(lab, folder, { codex: { command } });
  const bare = await startBare(lab.folder(), { ...PLAIN, config: ECHO_HOOK });

  let read = 0;
  const slowestHook = async (prompt: Prompt, expected: number): Promise<number> => {
    await ours.turn(prompt, prompt);
    const lines = readFileSync(tap, "utf8")
      .split("\n")
      .filter((line) => line.includes('"method":"hook/completed"'));
    const times: number[] = lines.slice(read).map((line) => JSON.parse(line).params.run.durationMs);
    read = lines.length;
    if (times.length !== expected) throw new Error(`Codex reported ${times.length} hooks, not ${expected}.`);
    return Math.max(...times);
  };

  const one = await compare(
    ROUNDS,
    () => slowestHook("shell", 1),
    () => bare.turn("shell", "shell").then(() => median(bare.hookTimes.splice(0))),
  );
  const { data } = await ours.call("GET", "/v1/events/history?kind=relay.invoked");
  const own = median((data as { data: { durationMs: number } }[]).map((event) => event.data.durationMs));
  const bursts: number[] = [];
  for (let round = 0; round < BURSTS; round++) bursts.push(await slowestHook("burst", BURST));
  await Promise.all([ours.stop(), bare.stop()]);
  return [
    { measure: "One hook as Codex reports it, against `echo`", unit: "ms", ...one, target: { atMost: 1 } },
    { measure: "Of that, in the gateway", unit: "ms", value: own },
    { measure: `The slowest of ${BURST} hooks at once`, unit: "ms", value: median(bursts), target: { atMost: 100 } },
  ];
}
