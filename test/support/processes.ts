import { execFileSync } from "node:child_process";

function table() {
  return execFileSync("ps", ["-A", "-o", "pid=,ppid=,stat=,args="], { encoding: "utf8", maxBuffer: 2 ** 26 })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .map(([pid, parent, state = "", ...args]) => ({
      pid: Number(pid),
      parent: Number(parent),
      state,
      args: args.join(" "),
    }))
    .filter(({ state }) => !state.startsWith("Z"));
}

export function childrenOf(pid: number) {
  return table()
    .filter(({ parent }) => parent === pid)
    .map((child) => child.pid);
}

export function isAlive(pid: number) {
  return table().some((row) => row.pid === pid);
}

/** The processes whose command line holds `marker`, which a test makes unique. */
export function processesWith(marker: string) {
  return table().filter(({ args }) => args.includes(marker));
}
