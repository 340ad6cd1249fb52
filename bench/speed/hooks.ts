import { readFileSync } from "node:fs";
import { join } from "node:path";
import { bundledCodex } from "../../src/codex/binary.ts";
import { PLAIN, startBare } from "./bare.ts";
import { BURST, ISOLATED, type Lab, type Prompt } from "./lab.ts";
import { compare, median, type Row } from "./sampling.ts";
import { newestRelay, timeSimultaneousCallbacks } from "./simultaneous-callbacks.ts";
import { startTurnkeeper } from "./turnkeeper.ts";

const ROUNDS = 60;
const BURSTS = 9;

const ECHO_HOOK = {
  "hooks.PreToolUse": [{ hooks: [{ type: "command", command: "echo" }] }],
  bypass_hook_trust: true,
};

interface HookNotification {
  method: "hook/started" | "hook/completed";
  params: { turnId: string; run: { durationMs: number } };
}

/** The hooks of one turn. */
interface Batch {
  codexTurnId: string;
  slowestMs: number;
  mostAtOnce: number;
}

export async function hooks(lab: Lab): Promise<Row[]> {
  // Hooks are timed by Codex, so a tap keeps what it tells the gateway.
  const { root } = lab.folder();
  const [sent, tap] = [join(root, "sent.jsonl"), join(root, "tap.jsonl")];
  const command = ["sh", "-c", 'tee "$1" | "$0" app-server | tee "$2"', bundledCodex(), sent, tap];
  const ours = await startTurnkeeper(lab, lab.folder({ ...ISOLATED, codex: { command } }));
  const bare = await startBare(lab, lab.folder(), { ...PLAIN, config: ECHO_HOOK });

  let read = 0;
  const runHooks = async (prompt: Prompt, expected: number): Promise<Batch> => {
    await ours.turn(prompt, prompt);
    const lines = readFileSync(tap, "utf8")
      .split("\n")
      .filter((line) => line.includes('"method":"hook/'));
    const notifications = lines.slice(read).map((line) => JSON.parse(line));
    read = lines.length;
    return toBatch(notifications, expected);
  };

  const one = await compare(
    ROUNDS,
    () => runHooks("shell", 1).then(({ slowestMs }) => slowestMs),
    () => bare.turn("shell", "shell").then(() => median(bare.hookTimes.splice(0))),
  );
  const { data } = await ours.call("GET", "/v1/events/history?kind=relay.invoked");
  const own = median((data as { data: { durationMs: number } }[]).map((event) => event.data.durationMs));
  const bursts: Batch[] = [];
  const simultaneous: number[] = [];
  for (let round = 0; round < BURSTS; round++) {
    const burst = await runHooks("burst", BURST);
    bursts.push(burst);
    simultaneous.push(await timeSimultaneousCallbacks(newestRelay(sent), burst.codexTurnId));
  }
  await Promise.all([ours.stop(), bare.stop()]);
  return [
    { measure: "One hook as Codex reports it, against `echo`", unit: "ms", ...one },
    { measure: "Of that, in the gateway", unit: "ms", value: own },
    {
      measure: `The slowest hook in ${BURSTS} bursts of ${BURST} calls`,
      unit: "ms",
      value: Math.max(...bursts.map(({ slowestMs }) => slowestMs)),
      target: { atMost: 100 },
    },
    {
      measure: "Of those calls, waiting at one time",
      unit: "hooks",
      value: median(bursts.map(({ mostAtOnce }) => mostAtOnce)),
    },
    {
      measure: `The slowest of ${BURSTS} sets of ${BURST} callbacks at one instant`,
      unit: "ms",
      value: Math.max(...simultaneous),
      target: { atMost: 100 },
    },
  ];
}

function toBatch(notifications: HookNotification[], expected: number): Batch {
  const times: number[] = [];
  let open = 0;
  let mostAtOnce = 0;
  for (const { method, params } of notifications) {
    open += method === "hook/started" ? 1 : -1;
    mostAtOnce = Math.max(mostAtOnce, open);
    if (method === "hook/completed") times.push(params.run.durationMs);
  }
  if (times.length !== expected) throw new Error(`Codex reported ${times.length} hooks, not ${expected}.`);
  return { codexTurnId: notifications[0]?.params.turnId ?? "", slowestMs: Math.max(...times), mostAtOnce };
}
