// An isolated agent, against bare Codex in its plain sandbox.
import { setTimeout as sleep } from "node:timers/promises";
import { startBare } from "./bare.ts";
import { ISOLATED, type Lab, type Subject } from "./lab.ts";
import { interleave, type Row, type Sample, timed } from "./sampling.ts";
import { startTurnkeeper, type Turnkeeper } from "./turnkeeper.ts";
import { AT_ONCE, BUSY_SESSIONS, expectEverythingOn, SETTLE_MS, timeBusy, timeTurns } from "./turns.ts";

const FIRST_TURNS = 40;

export async function isolatedTurns(lab: Lab): Promise<Row[]> {
  const subjects = await startSubjects(lab);
  const firstTurns = subjects.map(
    (subject): Sample =>
      async (round) => {
        await sleep(SETTLE_MS);
        return timed(() => subject.turn(`new-${round}`, "text"));
      },
  );
  const rows = [
    rowOf("Warm text turn", await timeTurns(subjects, "text"), 1.2),
    rowOf("Turn with one shell call", await timeTurns(subjects, "1 commands"), 0.9),
    rowOf("Turn with ten shell calls", await timeTurns(subjects, "10 commands", { rounds: 15 }), 0.7),
    rowOf("A new session's first turn", await interleave(FIRST_TURNS, firstTurns), 1.7),
  ];
  await expectEverythingOn(lab, subjects[0]);
  await Promise.all(subjects.map((subject) => subject.stop()));
  return rows;
}

export async function isolatedBusy(lab: Lab): Promise<Row[]> {
  const subjects = await startSubjects(lab);
  const [value = 0, yardstick] = await timeBusy(subjects, "1 commands");
  await expectEverythingOn(lab, subjects[0]);
  await Promise.all(subjects.map((subject) => subject.stop()));
  const measure = `Isolated: turns a second with ${BUSY_SESSIONS} busy sessions, one shell call each`;
  return [{ measure, unit: "/s", value, yardstick, target: { atLeast: 1.1 } }];
}

async function startSubjects(lab: Lab): Promise<[Turnkeeper, Subject]> {
  const folder = lab.folder({ ...ISOLATED, limits: { concurrentTurns: AT_ONCE } });
  return [await startTurnkeeper(lab, folder), await startBare(lab, lab.folder())];
}

function rowOf(measure: string, [value = 0, yardstick]: number[], atMost: number): Row {
  return { measure: `Isolated: ${measure.toLowerCase()}`, unit: "ms", value, yardstick, target: { atMost } };
}
