import { setTimeout as sleep } from "node:timers/promises";
import { confined, startBare } from "./bare.ts";
import type { Lab, Prompt, Subject } from "./lab.ts";
import { interleave, type Row, type Sample, timed } from "./sampling.ts";
import { startTurnkeeper, type Turnkeeper } from "./turnkeeper.ts";

const WARM_UP = 20;
const ROUNDS = 90;
// So that no thread grows long enough for its history to hide the gateway's share.
const SESSIONS = 5;
// Each side goes on working for a moment after a turn, which must not be charged to the next.
export const SETTLE_MS = 25;

export const BUSY_SESSIONS = 200;
const BUSY_ROUNDS = 3;
// Bare Codex loses requests under a larger burst, so the gateway too runs no more than this.
export const AT_ONCE = 32;

/** Each subject's median time for a warm turn. */
export async function timeTurns(
  subjects: Subject[],
  prompt: Prompt,
  { sessions = SESSIONS, rounds = ROUNDS } = {},
): Promise<number[]> {
  const samples = subjects.map(
    (subject): Sample =>
      async (round) => {
        await sleep(SETTLE_MS);
        return timed(() => subject.turn(`${prompt}-${round % sessions}`, prompt));
      },
  );
  await interleave(Math.min(WARM_UP, rounds / 3), samples);
  return interleave(rounds, samples);
}

export async function warmTurns(lab: Lab): Promise<Row[]> {
  const subjects = await startSubjects(lab);
  const text = await timeTurns(subjects, "text");
  const shell = await timeTurns(subjects, "shell");
  await expectEverythingOn(lab, subjects[0]);
  await Promise.all(subjects.map((subject) => subject.stop()));
  return [...rowsOf("Warm text turn", "ms", text), ...rowsOf("Turn with one shell call", "ms", shell)];
}

export async function expectEverythingOn(lab: Lab, gateway: Turnkeeper): Promise<void> {
  const audited = async (action: string): Promise<{ rule: string }[]> =>
    (await gateway.call("GET", `/v1/audit?action=${action}&limit=1000`)).data as { rule: string }[];
  await gateway.turn("forbidden", "forbidden");
  const denying = (await audited("deny")).map(({ rule }) => rule).sort();
  if (denying.join() !== "memory-guardian,no-push") throw new Error("The firewall or the memory guardian was not on.");
  if ((await audited("allow")).length < WARM_UP + ROUNDS) throw new Error("The audit log was not on.");
  const [{ id = "" } = {}] = (await gateway.call("GET", "/v1/turns?session=forbidden")).data as { id: string }[];
  const items = (await gateway.call("GET", `/v1/turns/${id}/items`)).data as object[];
  if (items.length === 0) throw new Error("The record was not on.");
  if (lab.spanBytes() === 0) throw new Error("Tracing was not on.");
}

export async function busySessions(lab: Lab): Promise<Row[]> {
  const subjects = await startSubjects(lab);
  const rates = await timeBusy(subjects, "text");
  await Promise.all(subjects.map((subject) => subject.stop()));
  return rowsOf(`Text turns a second with ${BUSY_SESSIONS} busy sessions`, "/s", rates);
}

/** Each subject's turns a second. The first is the gateway, which gets them all at once. */
export async function timeBusy(subjects: Subject[], prompt: Prompt): Promise<number[]> {
  // Starting 200 threads at once would measure how Codex copes with that.
  for (const subject of subjects) await rate(subject, "text", 4);
  return interleave(
    BUSY_ROUNDS,
    subjects.map((subject, index) => () => rate(subject, prompt, index === 0 ? BUSY_SESSIONS : AT_ONCE)),
  );
}

async function startSubjects(lab: Lab): Promise<[Turnkeeper, Subject, Subject]> {
  const folder = lab.folder();
  return [
    await startTurnkeeper(lab, lab.folder({ limits: { concurrentTurns: AT_ONCE } })),
    await startBare(lab, lab.folder()),
    await startBare(lab, folder, await confined(folder)),
  ];
}

function rowsOf(measure: string, unit: string, [value = 0, plain, alike]: number[]): Row[] {
  return [
    { measure: `${measure}, against bare Codex`, unit, value, yardstick: plain },
    { measure: "The same, against bare Codex in the gateway's sandbox", unit, value, yardstick: alike },
  ];
}

/** Runs one turn in every session. */
async function rate(subject: Subject, prompt: Prompt, atOnce: number): Promise<number> {
  const sessions = Array.from({ length: BUSY_SESSIONS }, (_, index) => `busy-${index}`).values();
  const caller = async (): Promise<void> => {
    for (const session of sessions) await subject.turn(session, prompt);
  };
  const ms = await timed(() => Promise.all(Array.from({ length: atOnce }, caller)));
  return (BUSY_SESSIONS * 1000) / ms;
}
