import { setTimeout as sleep } from "node:timers/promises";
import { hiding, startBare } from "./bare.ts";
import type { Lab, Prompt, Subject } from "./lab.ts";
import { interleave, type Row, type Sample, timed } from "./sampling.ts";
import { startTurnkeeper, type Turnkeeper } from "./turnkeeper.ts";

const WARM_UP = 20;
const ROUNDS = 90;
// So that no thread grows long enough for its history to hide the gateway's share.
const SESSIONS = 5;
// Each side goes on working for a moment after a turn, which must not be charged to the next.
const SETTLE_MS = 25;

const BUSY_SESSIONS = 200;
const BUSY_ROUNDS = 3;
// Bare Codex loses requests under a larger burst. This is also the gateway's cap.
const BARE_AT_ONCE = 32;

/** Each subject's median time for a warm turn. */
export async function timeTurns(subjects: Subject[], prompt: Prompt, sessions = SESSIONS): Promise<number[]> {
  const samples = subjects.map(
    (subject): Sample =>
      async (round) => {
        await sleep(SETTLE_MS);
        return timed(() => subject.turn(`${prompt}-${round % sessions}`, prompt));
      },
  );
  await interleave(WARM_UP, samples);
  return interleave(ROUNDS, samples);
}

export async function warmTurns(lab: Lab): Promise<Row[]> {
  const subjects = await startSubjects(lab);
  const text = await timeTurns(subjects, "text");
  const shell = await timeTurns(subjects, "shell");
  const { data } = await subjects[0].call("GET", "/v1/audit?limit=1000");
  await Promise.all(subjects.map((subject) => subject.stop()));
  if ((data as unknown[]).length !== WARM_UP + ROUNDS || lab.spanBytes() === 0) {
    throw new Error("The audit log or tracing was not on.");
  }
  return [
    ...rowsOf("Warm text turn", "ms", text, { atMost: 1.1 }),
    ...rowsOf("Turn with one shell call", "ms", shell, { atMost: 1.1 }),
  ];
}

export async function busySessions(lab: Lab): Promise<Row[]> {
  const subjects = await startSubjects(lab);
  // Starting 200 threads at once would measure how Codex copes with that.
  for (const subject of subjects) await rate(subject, 4);
  const rates = await interleave(
    BUSY_ROUNDS,
    subjects.map((subject, index) => () => rate(subject, index === 0 ? BUSY_SESSIONS : BARE_AT_ONCE)),
  );
  await Promise.all(subjects.map((subject) => subject.stop()));
  return rowsOf(`Turns a second with ${BUSY_SESSIONS} busy sessions`, "/s", rates, { atLeast: 0.9 });
}

async function startSubjects(lab: Lab): Promise<[Turnkeeper, Subject, Subject]> {
  const hidden = lab.folder();
  return [
    await startTurnkeeper(lab, lab.folder()),
    await startBare(lab.folder()),
    await startBare(hidden, hiding(hidden)),
  ];
}

function rowsOf(measure: string, unit: string, [value = 0, plain, hidden]: number[], target: Row["target"]): Row[] {
  return [
    { measure: `${measure}, against bare Codex`, unit, value, yardstick: plain, target },
    { measure: "The same, against bare Codex that hides its home too", unit, value, yardstick: hidden },
  ];
}

/** Runs one turn in every session. */
async function rate(subject: Subject, atOnce: number): Promise<number> {
  const sessions = Array.from({ length: BUSY_SESSIONS }, (_, index) => `busy-${index}`).values();
  const caller = async (): Promise<void> => {
    for (const session of sessions) await subject.turn(session, "text");
  };
  const ms = await timed(() => Promise.all(Array.from({ length: atOnce }, caller)));
  return (BUSY_SESSIONS * 1000) / ms;
}
