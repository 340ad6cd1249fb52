import type { Evidence, Verdict } from "../evidence.ts";

export interface Exit {
  /** After SIGTERM. Undefined if the gateway did not exit. */
  code: number | null | undefined;
  /** The processes that were still there afterwards, from any of its lives. */
  leftBehind: string[];
}

/** Every injected fault is one that the gateway is built for, so none may reach its last-resort handlers. */
export function checkConduct({ log }: Evidence, { code, leftBehind }: Exit): Verdict {
  const surprises = log.filter(({ level, msg }) => level === "stderr" || (level === "error" && msg !== "codex.down"));
  const problems = surprises.map((line) => `the gateway said ${JSON.stringify(line)}`);
  if (code !== 0) problems.push(code === undefined ? "it did not exit on SIGTERM" : `it exited with ${code}`);
  if (leftBehind.length > 0) problems.push(`it left behind ${leftBehind.join(", ")}`);
  return {
    title: "The gateway logs no internal fault, and leaves no process behind",
    examined: `${log.length} lines of log`,
    violations: problems.map((problem) => ({ problem })),
  };
}
