import { setTimeout as sleep } from "node:timers/promises";
import { startBare } from "./bare.ts";
import type { Lab, Prompt, Subject } from "./lab.ts";
import { interleave, type Row, timed } from "./sampling.ts";
import { startTurnkeeper } from "./turnkeeper.ts";

const WARM_UP = 60;
const ROUNDS = 200;
// So that no thread grows long enough for its history to hide the gateway's share.
const SESSIONS = 10;
// Both sides go on working for a moment after a turn, which must not be charged to the other.
const SETTLE_MS = 25;

const BUSY_SESSIONS = 200;
const BUSY_ROUNDS = 5;
const TURNS_EACH = 2;
// Bare Codex loses requests under a larger burst. This is also the gateway's cap.
const BARE_AT_ONCE = 32;

/** The median times of warm turns. `sessionOf` spreads the rounds over sessions. */
export async function compareTurns(
  ours: Subject,
  theirs: Subject,
  prompt: Prompt,
  sessionOf = (round: number): string => `${prompt}-${round % SESSIONS}`,
): Promise<{ value: number; yardstick: number }> {
  const sampleOf =
    (subject: Subject) =>
    async (round: number): Promise<number> => {
      await sleep(SETTLE_MS);
      return timed(() => subject.turn(sessionOf(round), prompt));
    };
  await interleave(WARM_UP, sampleOf(ours), sampleOf(theirs));
  return interleave(ROUNDS, sampleOf(ours), sampleOf(theirs));
}

export async function warmTurns(lab: Lab): Promise<Row[]> {
  const [ours, bare] = [await startTurnkeeper(lab, lab.folder()), await startBare(lab.folder())];
  const text = await compareTurns(ours, bare, "text");
  const shell = await compareTurns(ours, bare, "shell");
  const { data } = await ours.call("GET", "/v1/audit?limit=1000");
  await Promise.all([ours.stop(), bare.stop()]);
  if ((data as unknown[]).length !== WARM_UP + ROUNDS || lab.spanBytes() === 0) {
    throw new Error("The audit log or tracing was not on.");
  }
  return [
    { measure: "Warm text turn, against bare Codex", unit: "ms", ...text, target: { atMost: 1.1 } },
    { measure: "Turn with one shell call, against bare Codex", unit: "ms", ...shell, target: { atMost: 1.1 } },
  ];
}

export async function busySessions(lab: Lab): Promise<Row[]> {
  const [ours, bare] = [await startTurnkeeper(lab, lab.folder()), await startBare(lab.folder())];
  // Starting 200 threads at once would measure how Codex copes with that.
  await rate(ours, 4, 1);
  await rate(bare, 4, 1);
  const rates = await interleave(
    BUSY_ROUNDS,
    () => rate(ours, BUSY_SESSIONS, TURNS_EACH),
    () => rate(bare, BARE_AT_ONCE, TURNS_EACH),
  );
  await Promise.all([ours.stop(), bare.stop()]);
  const measure = `Turns a second with ${BUSY_SESSIONS} busy sessions, against bare Codex`;
  return [{ measure, unit: "/s", ...rates, target: { atLeast: 0.9 } }];
}

async function rate(subject: Subject, atOnce: number, turnsEach: number): Promise<number> {
  const sessions = Array.from({ length: BUSY_SESSIONS }, (_, index) => `busy-${index}`).values();
  const caller = async (): Promise<void> => {
    for (const session of sessions) for (let turn = 0; turn < turnsEach; turn++) await subject.turn(session, "text");
  };
  const ms = await timed(() => Promise.all(Array.from({ length: atOnce }, caller)));
  return (BUSY_SESSIONS * turnsEach * 1000) / ms;
}
