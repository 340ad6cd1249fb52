import { setTimeout as sleep } from "node:timers/promises";
import { styleText } from "node:util";
import { messageOf } from "../base/errors.ts";
import { INCIDENTS, type Incident, WAITING_APPROVAL } from "./incidents.ts";
import { PROMPTS } from "./script.ts";
import type { Stage } from "./stage.ts";

export type Print = (line?: string) => void;

const STAGGER_MS = 1000;
const ENCORE_MS = 6000;
const TURNS_BETWEEN_INCIDENTS = 4;
const SMALL_TALK = [PROMPTS.changelog, PROMPTS.todos, PROMPTS.changelog, PROMPTS.todos, PROMPTS.push];

/** Two turns in full, then each incident once. Every line tells what the gateway recorded. */
export async function opening(stage: Stage, print: Print): Promise<void> {
  for (const prompt of [PROMPTS.changelog, PROMPTS.push]) {
    print(`${styleText("bold", "user ")}  ${prompt}`);
    const turn = await stage.run("discord:releases", prompt);
    for (const { command, action, rule } of await stage.decisions(turn)) {
      const verdict = action === "allow" ? styleText("green", "allowed") : styleText("red", `denied by ${rule}`);
      print(`${styleText("bold", "tool ")}  $ ${command}  ${verdict}`);
    }
    const reply = turn.reply ?? `(${turn.terminalReason}: ${turn.promptError})`;
    print(`${styleText("bold", "agent")}  ${reply.replaceAll("\n", "\n       ")}\n`);
  }
  print(styleText("bold", "Causing incidents:"));
  const play = async (incident: Incident, index: number): Promise<void> => {
    await sleep(index * STAGGER_MS, undefined, { signal: stage.signal });
    try {
      await stage.witness(await incident.cause(stage, 1), incident.kind);
      print(`  ${styleText("yellow", incident.title.padEnd(17))} ${incident.story}`);
    } catch (error) {
      stage.signal.throwIfAborted();
      print(`  ${styleText("red", incident.title.padEnd(17))} did not happen: ${messageOf(error)}`);
    }
  };
  await Promise.all([WAITING_APPROVAL, ...INCIDENTS].map(play));
}

/** Keeps the page alive until the stage's signal aborts: mostly plain turns, and now and then an incident. */
export async function encore(stage: Stage): Promise<never> {
  for (let beat = 1; ; beat++) {
    await sleep(ENCORE_MS, undefined, { signal: stage.signal });
    if (beat % TURNS_BETWEEN_INCIDENTS !== 0) {
      await stage.run(`web:visitor-${Math.ceil(beat / 3)}`, SMALL_TALK[beat % SMALL_TALK.length] ?? PROMPTS.todos);
      continue;
    }
    const played = beat / TURNS_BETWEEN_INCIDENTS;
    await INCIDENTS[played % INCIDENTS.length]?.cause(stage, played + 1);
    if (!(await stage.hasWaitingApproval())) await WAITING_APPROVAL.cause(stage, played + 1);
  }
}
