// Everything said in a soak carries a label of its own, by which it is found again in requests and transcripts.
const LABEL = /\b(?:prompt|answer|draft|interim|outside)#\d+(?:\.\d+)?/g;

export type Kind = "prompt" | "answer" | "draft" | "interim" | "outside";

export function sentence(kind: Kind, n: number | string): string {
  return `This is ${kind}#${n}`;
}

export function labelsIn(text: string): string[] {
  return text.match(LABEL) ?? [];
}

/** The number of the turn that said the last thing in `text`. Quoted messages come before the prompt. */
export function turnOf(text: string): number {
  return Number.parseInt(labelsIn(text).at(-1)?.split("#")[1] ?? "", 10);
}

export const MARKS = "marks";

/** The file that the turn's tool writes, in the workspace. */
export function markOf(n: number): string {
  return `${MARKS}/${n}.txt`;
}

/** The firewall's one rule, and the program that it denies. */
export const DENYING_RULE = "soak";
export const DENIED_PROGRAM = "tee";
