// The run itself: crashes first, then one long life of the gateway, measured at rest before and after its load.
import { checkConduct } from "./checks/conduct.ts";
import { checkFaults } from "./checks/faults.ts";
import { checkPromises } from "./checks/promises.ts";
import { checkLevels, type Level, readLevel, surplus } from "./levels.ts";
import { makePlan, type PlannedTurn, type Size } from "./plan.ts";
import type { Findings } from "./report.ts";
import { type Rig, type RigOptions, withRig } from "./rig.ts";
import { PATIENCE_MS } from "./timing.ts";
import { isEmpty, poll } from "./wait.ts";

const CALLERS = 16;
const STEADY_MS = 1500;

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
  const { child } = await rig.gateway.life;
  const relays = await rig.relays();
  let last = await readLevel(child, relays, true);
  let movedAt = performance.now();
  const isSteady = (level: Level): boolean => {
    if (!isEmpty([...surplus(last, level), ...surplus(level, last)])) movedAt = performance.now();
    last = level;
    return performance.now() - movedAt > STEADY_MS;
  };
  return poll(PATIENCE_MS, () => readLevel(child, relays, true), isSteady);
}

/** Graces, idle threads and kept connections take a while to go. What has not gone in time is a leak. */
async function levelAtRest(rig: Rig, fresh: Level): Promise<Level> {
  const { child } = await rig.gateway.life;
  // Relays come first, since asking for them takes a connection and a timer.
  const relays = await poll(PATIENCE_MS, () => rig.relays(), isEmpty);
  const hasReturned = (level: Level): boolean => isEmpty(surplus(fresh, level));
  const rested = await poll(PATIENCE_MS, () => readLevel(child, relays, false), hasReturned);
  const { heapBytes, residentBytes } = await readLevel(child, relays, true);
  return { ...rested, heapBytes, residentBytes };
}
