// The run itself: crashes first, then one long life of the gateway, measured at rest before and after its load.
import { checkConduct } from "./checks/conduct.ts";
import { checkFaults } from "./checks/faults.ts";
import { checkPromises } from "./checks/promises.ts";
import { checkLevels, type Level, surplus } from "./levels.ts";
import { makePlan, type PlannedTurn, type Size } from "./plan.ts";
import type { Findings } from "./report.ts";
import { type Rig, type RigOptions, withRig } from "./rig.ts";
import { PATIENCE_MS } from "./timing.ts";
import { poll } from "./wait.ts";

const CALLERS = 16;
const FRESH_READINGS = 5;

export function soak(size: Size, options: Pick<RigOptions, "keep" | "signal">): Promise<Findings> {
  const { crashes, warmUp, measured } = makePlan(size);
  return withRig({ ...options, plan: [...crashes, ...warmUp, ...measured] }, async (rig) => {
    const play = async (name: string, turns: PlannedTurn[]): Promise<void> => {
      const start = performance.now();
      await rig.traffic.play(turns, CALLERS);
      await rig.drained();
      console.log(`  ${name}: ${turns.length} turns in ${Math.round((performance.now() - start) / 1000)} s`);
    };
    await play("crashes", crashes);
    await rig.gateway.kill("gateway");
    const fresh = await freshLevel(rig);
    await play("warm-up", warmUp);
    const warm = await levelAtRest(rig, fresh);
    await play("measured", measured);
    const final = await levelAtRest(rig, fresh);

    const evidence = await rig.evidence();
    const verdicts = [
      checkFaults(evidence),
      ...Object.values(checkPromises(evidence)),
      checkLevels({ fresh, warm, final, turns: measured.length }),
      checkConduct(evidence, await rig.stop()),
    ];
    return { evidence, verdicts };
  });
}

/** Starting up has timers and connections of its own, so the level counts once it has stopped moving. */
async function freshLevel(rig: Rig): Promise<Level> {
  let last = await rig.level(true);
  let steady = 0;
  const isSteady = (level: Level): boolean => {
    steady = surplus(last, level).length + surplus(level, last).length === 0 ? steady + 1 : 0;
    last = level;
    return steady === FRESH_READINGS;
  };
  return poll(PATIENCE_MS, () => rig.level(true), isSteady);
}

/** Graces, idle threads and kept connections take a while to go. What has not gone in time is a leak. */
async function levelAtRest(rig: Rig, fresh: Level): Promise<Level> {
  const rested = await poll(
    PATIENCE_MS,
    () => rig.level(false),
    (level) => surplus(fresh, level).length === 0,
  );
  const { heapBytes, residentBytes } = await rig.level(true);
  return { ...rested, heapBytes, residentBytes };
}
