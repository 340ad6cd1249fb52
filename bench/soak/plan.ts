// What each turn does and what is done to it. The seed decides all of it before anything runs.
import { Random } from "./random.ts";

/** How many turns in a thousand get each. */
const RATES = {
  dropped_completion: 20,
  dropped_notifications: 20,
  delayed_completion: 15,
  delayed_notifications: 15,
  hung_after_answer: 15,
  hung_before_answer: 5,
  work_after_answer: 5,
  quiet_tool: 3,
  abort: 30,
  outside_message: 80,
  mirrored_reply: 15,
  dead_collector: 3,
  failing_webhook: 30,
  killed_codex: 4,
  killed_gateway: 4,
};
export type Fault = keyof typeof RATES;
export const FAULTS = Object.keys(RATES) as Fault[];

const TOOLS = ["shell", "denied_shell", "patch", "message"] as const;
export type Tool = (typeof TOOLS)[number];
const TOOL_TURNS_PER_THOUSAND = 160;

/** The moment at which a fault strikes. At `called` the model waits for it, so it is sure to hit a running turn. */
const CUES = ["called", "accepted", "responded"] as const;
export type Cue = (typeof CUES)[number];

export interface PlannedTurn {
  n: number;
  session: string;
  tool?: Tool;
  fault?: Fault;
  cue: Cue;
  /** For the choices that are left to whoever injects the fault. */
  seed: string;
}

export interface Plan {
  /** The gateway is killed only here. The other two parts share one life of it, in which a leak can add up. */
  crashes: PlannedTurn[];
  warmUp: PlannedTurn[];
  measured: PlannedTurn[];
}

export interface Size {
  seed: number;
  turns: number;
  sessions: number;
}

/** With fewer, a part has no room for every fault. */
export const MIN_TURNS = 100;
/** With more, a session's history would not fit a new thread. */
export const MAX_TURNS_PER_SESSION = 400;

export function makePlan({ seed, turns, sessions }: Size): Plan {
  const random = new Random(seed);
  const part = (share: number, faults: Fault[]): Action[] => deal(Math.round(turns * share), faults, random);
  const survivable = FAULTS.filter((fault) => fault !== "killed_gateway");
  const withoutKills = survivable.filter((fault) => fault !== "killed_codex");
  const crashes = part(0.4, FAULTS);
  const warmUp = part(0.2, survivable);
  // What the gateway keeps for a Codex process goes with that process, so a kill here would hide a leak of it.
  const measured = deal(turns - crashes.length - warmUp.length, withoutKills, random);

  const keys = random.shuffled(Array.from({ length: turns }, (_, index) => `soak-${index % sessions}`));
  const all = [...crashes, ...warmUp, ...measured].map(
    (action, n): PlannedTurn => ({ n, session: keys[n] as string, ...action, seed: `${seed}/${n}` }),
  );
  return { crashes: all.splice(0, crashes.length), warmUp: all.splice(0, warmUp.length), measured: all };
}

type Action = Pick<PlannedTurn, "tool" | "fault" | "cue">;

/** Every fault comes at least once, and every tool at least once with no fault. */
function deal(size: number, faults: Fault[], random: Random): Action[] {
  const anyTool = (perThousand: number): Tool | undefined =>
    random.below(1000) < perThousand ? random.pick(TOOLS) : undefined;
  const actions: Action[] = TOOLS.map((tool) => ({ tool, cue: "called" }));
  for (const fault of faults) {
    const needsShell = fault === "work_after_answer" || fault === "quiet_tool";
    for (let count = 0; count < Math.max(1, Math.floor((size * RATES[fault]) / 1000)); count++) {
      actions.push({ fault, tool: needsShell ? "shell" : anyTool(400), cue: CUES[count % CUES.length] as Cue });
    }
  }
  while (actions.length < size) actions.push({ tool: anyTool(TOOL_TURNS_PER_THOUSAND), cue: "called" });
  return random.shuffled(actions);
}
