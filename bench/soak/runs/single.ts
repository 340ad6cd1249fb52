// One gateway on SQLite: crashes first, then one process that lasts, measured at rest before and after its load.
import { SQLITE_FILE } from "../../../src/store/sqlite.ts";
import { checkFaults } from "../checks/faults.ts";
import { checkFeatures } from "../checks/features.ts";
import { checkProcess } from "../checks/process.ts";
import { checkPromises } from "../checks/promises.ts";
import { type Installation, type RunOptions, withInstallation } from "../installation.ts";
import { checkLevels, type Level, readLevel, surplus } from "../levels.ts";
import { type PlannedTurn, planSingle, type Size } from "../plan.ts";
import type { Findings } from "../report.ts";
import { STUCK_MS } from "../timing.ts";
import { isEmpty, poll } from "../wait.ts";

const CALLERS = 8;
const STEADY_MS = 1500;

export function runSingle(size: Size, options: RunOptions): Promise<Findings> {
  const { crashes, warmUp, measured } = planSingle(size);
  return withInstallation({ ...options, plan: [...crashes, ...warmUp, ...measured] }, async (installation) => {
    const play = async (name: string, turns: PlannedTurn[]): Promise<void> => {
      const start = performance.now();
      await installation.traffic.play(turns, CALLERS);
      await installation.drained();
      console.log(`single, ${name}: ${turns.length} turns in ${Math.round((performance.now() - start) / 1000)} s`);
    };
    await play("crashes", crashes);
    await installation.gateway.kill("gateway");
    const fresh = withLaterHoldings(await freshLevel(installation));
    await play("warm-up", warmUp);
    const warm = await levelAtRest(installation, fresh);
    await play("measured", measured);
    const final = await levelAtRest(installation, fresh);

    const evidence = await installation.evidence();
    const verdicts = [
      checkFaults(evidence),
      ...Object.values(checkPromises(evidence)),
      ...checkFeatures(evidence),
      checkLevels({ fresh, warm, final, turns: measured.length }),
      checkProcess(evidence, await installation.stop()),
    ];
    return { evidence, verdicts };
  });
}

/** Starting up has timers and connections of its own, so the level counts once it has stopped moving. */
async function freshLevel(installation: Installation): Promise<Level> {
  const { child } = await installation.gateway.current;
  // The first list starts a thread that reads the store, which a later reading may find too.
  await installation.drained();
  const relays = await installation.relays();
  let last = await readLevel(child, relays, true);
  let movedAt = performance.now();
  const isSteady = (level: Level): boolean => {
    if (!isEmpty([...surplus(last, level), ...surplus(level, last)])) movedAt = performance.now();
    last = level;
    return performance.now() - movedAt > STEADY_MS;
  };
  return poll(STUCK_MS, () => readLevel(child, relays, true), isSteady);
}

/**
 * The first isolated turn opens the one listener for all sandboxes, which stays, as does Node's timer for its
 * connections. And SQLite keeps the descriptor of a second reader that has ended, for the next one.
 */
function withLaterHoldings(level: Level): Level {
  const store = level.descriptors.filter((name) => name.endsWith(SQLITE_FILE)).slice(0, 1);
  return { ...level, descriptors: [...level.descriptors, "socket", ...store], timers: [...level.timers, "30000 ms"] };
}

/** Graces, idle threads and kept connections take a while to go. What has not gone in time is a leak. */
async function levelAtRest(installation: Installation, fresh: Level): Promise<Level> {
  const { child } = await installation.gateway.current;
  // Relays come first, since asking for them takes a connection and a timer.
  const relays = await poll(STUCK_MS, () => installation.relays(), isEmpty);
  const hasReturned = (level: Level): boolean => isEmpty(surplus(fresh, level));
  const rested = await poll(STUCK_MS, () => readLevel(child, relays, false), hasReturned);
  const { heapBytes, residentBytes } = await readLevel(child, relays, true);
  return { ...rested, heapBytes, residentBytes };
}
