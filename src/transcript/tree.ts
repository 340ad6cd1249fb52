// OpenClaw's entries form a tree, and the conversation is the path from the last entry back to the root.
import { setImmediate as nextTurnOfLoop } from "node:timers/promises";
import type { Staging } from "../store/staging.ts";
import type { TreeNode } from "./formats.ts";

const STEPS_PER_TURN = 5000;

/** Nodes are known by their line numbers, and 0 is above the root. A parent always comes before its child. */
export class Tree {
  #end = 0;
  #lastReset = 0;

  constructor(private readonly staging: Staging) {}

  async add(line: number, { type, id, parentId }: TreeNode): Promise<void> {
    // Several sessions' files may have been joined into one.
    if (type === "session") return this.close();
    if (type === "reset") this.#lastReset = line;
    this.staging.addNode(line, this.#lineOf(parentId));
    if (id !== undefined) this.staging.nameNode(id, line);
    this.#end = line;
  }

  /** Marks the path, and makes room for another tree. */
  async close(): Promise<void> {
    for (let line = this.#end, steps = 1; line > 0; steps++) {
      line = this.staging.markNode(line, line > this.#lastReset ? "current" : "reset");
      if (steps % STEPS_PER_TURN === 0) await nextTurnOfLoop();
    }
    this.staging.forgetNames();
    this.#end = 0;
  }

  #lineOf(id: string | null | undefined): number {
    if (id === null) return 0;
    if (id === undefined) return this.#end;
    const line = this.staging.findNode(id);
    if (line !== undefined) return line;
    // Its line was damaged. The entry before takes its place, or everything earlier would be lost with it.
    this.staging.nameNode(id, this.#end);
    return this.#end;
  }
}
