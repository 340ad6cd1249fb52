// What the gateway holds when it has nothing to do, and whether that has grown.
import type { ChildProcess } from "node:child_process";
import { once } from "node:events";
import type { Verdict, Violation } from "./evidence.ts";
import type { ProbeReading } from "./probe.ts";
import { descendantsOf, descriptorsOf, nameOf, residentBytes } from "./processes.ts";

const COUNTED = ["descriptors", "timers", "relays", "processes"] as const;

/** Each thing is named, so that a leak says what it is. */
export type Holdings = Record<(typeof COUNTED)[number], string[]>;

export interface Level extends Holdings {
  heapBytes: number;
  /** Outside V8's heap. */
  residentBytes: number;
}

/** Three moments of rest of one gateway process. */
export interface Levels {
  fresh: Level;
  warm: Level;
  final: Level;
  /** Between the last two. */
  turns: number;
}

const MIB = 2 ** 20;
// docs/soak.md gives the reasons for these.
const HEAP_SLACK_BYTES = 2 * MIB;
const BYTES_PER_REMEMBERED_TURN = 5632;
const REMEMBERED_TURNS = 4096;
const RESIDENT_SLACK_BYTES = 48 * MIB;

/** `child` runs with the probe. Its heap means something only with `collect`. */
export async function readLevel(child: ChildProcess, relays: string[], collect: boolean): Promise<Level> {
  const { pid = -1 } = child;
  child.send(collect);
  const [{ heldBytes, ...probed }] = (await once(child, "message")) as [ProbeReading];
  return {
    ...probed,
    relays,
    descriptors: descriptorsOf(pid),
    processes: descendantsOf(pid).map(nameOf),
    residentBytes: residentBytes(pid) - heldBytes,
  };
}

/** Compared by name, so that one thing's going cannot hide another's staying. */
export function surplus(start: Holdings, now: Holdings): string[] {
  return COUNTED.flatMap((kind) => {
    const extra = [...now[kind]];
    for (const name of start[kind]) if (extra.includes(name)) extra.splice(extra.indexOf(name), 1);
    return extra.length > 0 ? [`${kind} left over: ${tally(extra)}`] : [];
  });
}

export function checkLevels({ fresh, warm, final, turns }: Levels): Verdict {
  const problems = [...surplus(fresh, warm), ...surplus(fresh, final)];
  const remembered = Math.min(turns, REMEMBERED_TURNS) * BYTES_PER_REMEMBERED_TURN;
  const memory = [
    { name: "live heap", key: "heapBytes", slack: HEAP_SLACK_BYTES + remembered },
    { name: "resident", key: "residentBytes", slack: RESIDENT_SLACK_BYTES },
  ] as const;
  for (const { name, key, slack } of memory) {
    const growth = final[key] - warm[key];
    if (!(growth <= slack)) problems.push(`${name} memory grew by ${mib(growth)} MiB, and ${mib(slack)} is allowed`);
  }
  const series = (read: (level: Level) => string | number): string => [fresh, warm, final].map(read).join(" → ");
  return {
    title: "The gateway returns to its starting level",
    examined: [
      `fresh → warm → after ${turns} more turns`,
      ...COUNTED.map((kind) => `${kind} ${series((level) => level[kind].length)}`),
      ...memory.map(
        ({ name, key, slack }) => `${name} ${series((level) => mib(level[key]))} MiB (may grow by ${mib(slack)})`,
      ),
    ].join("\n"),
    violations: [...new Set(problems)].map((problem): Violation => ({ problem })),
  };
}

export function tally(names: string[]): string {
  const counts = new Map<string, number>();
  for (const name of names) counts.set(name, (counts.get(name) ?? 0) + 1);
  const commonestFirst = [...counts].sort(([, a], [, b]) => b - a);
  return `${names.length} (${commonestFirst.map(([name, count]) => `${count} ${name}`).join(", ")})`;
}

function mib(bytes: number): string {
  return (bytes / MIB).toFixed(1);
}
