// npm run soak. docs/soak.md gives the method.
import { Command, InvalidArgumentError, Option } from "commander";
import { interruption } from "../interruption.ts";
import { checkDrills, drill } from "./drill.ts";
import { MAX_TURNS_PER_SESSION, MIN_TURNS, type Size } from "./plan.ts";
import { PROMISES, type PromiseName } from "./proxy/sabotage.ts";
import { type Findings, report } from "./report.ts";
import { soak } from "./soak.ts";

interface Flags extends Partial<Size> {
  seed: number;
  short?: true;
  break?: PromiseName;
  keep: boolean;
}

const FULL = { turns: 5000, sessions: 200 };
const SHORT = { turns: 200, sessions: 24 };

// Far beyond a working run on a busy machine.
const LIMIT_MS = 600_000;
const LIMIT_PER_TURN_MS = 1000;

function atLeast(least: number): (text: string) => number {
  return (text) => {
    if (!/^\d{1,6}$/.test(text) || Number(text) < least) {
      throw new InvalidArgumentError(`Expected a whole number from ${least} to 999999.`);
    }
    return Number(text);
  };
}

async function run({ short, break: broken, keep, ...chosen }: Flags): Promise<Findings> {
  const size = { ...(short ? SHORT : FULL), ...chosen };
  if (size.turns > size.sessions * MAX_TURNS_PER_SESSION) {
    throw new RangeError(`A session takes at most ${MAX_TURNS_PER_SESSION} turns. Raise --sessions.`);
  }
  const stop = interruption();
  setTimeout(() => stop.abort("The soak ran out of time."), LIMIT_MS + size.turns * LIMIT_PER_TURN_MS);
  const options = { keep, signal: stop.signal };
  if (broken) return drill(broken, options);

  console.log(`Soak: --seed ${size.seed} --turns ${size.turns} --sessions ${size.sessions}`);
  const { evidence, verdicts } = await soak(size, options);
  return { evidence, verdicts: [...verdicts, await checkDrills(options)] };
}

const flags = new Command("npm run soak --")
  .description("Runs turns on real Codex while it injects faults, then checks the three promises from outside.")
  .option("--short", `${SHORT.turns} turns over ${SHORT.sessions} sessions, with every kind of fault`)
  .option("--seed <number>", "decides each turn's session, tool and fault", atLeast(0), 1)
  .option("--turns <number>", `how many turns (default: ${FULL.turns})`, atLeast(MIN_TURNS))
  .option("--sessions <number>", `how many sessions (default: ${FULL.sessions})`, atLeast(1))
  .addOption(
    new Option("--break <promise>", "break one promise for a turn or two, and watch its check fail")
      .choices(PROMISES)
      .conflicts(["turns", "sessions"]),
  )
  .option("--keep", "leave the scratch folder, with the logs and the database", false)
  .parse()
  .opts<Flags>();

try {
  const findings = await run(flags);
  const passed = findings.verdicts.every(({ violations }) => violations.length === 0);
  console.log(`\n${report(findings)}\n\n${passed ? "Passed" : "Failed"} in ${Math.round(process.uptime())} s.`);
  process.exitCode = passed ? 0 : 1;
} catch (error) {
  console.error(error);
  process.exitCode = 2;
}
// Callers of a run that was cut short may still be waiting.
process.stdout.write("", () => process.exit());
