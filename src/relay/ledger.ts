// The second line of promise 1: every tool that Codex starts is matched with a decision. It detects, and cannot undo.
import { RecentMap } from "../base/recent-map.ts";

export type Standing = "allowed" | "denied" | "undecided";

// A tool starts moments after its decision, so only recent ones are needed.
const CAPACITY = 4096;

export class Ledger {
  readonly #decisions = new RecentMap<string, Standing>(CAPACITY);
  readonly #matched = new RecentMap<string, Standing>(CAPACITY);

  /** Called before the answer leaves. */
  record(codexTurnId: string, toolCallId: string, action: "allow" | "deny"): void {
    this.#decisions.set(`${codexTurnId}/${toolCallId}`, action === "allow" ? "allowed" : "denied");
  }

  /** A decision covers one tool. Asking again about the same tool gives the same standing, and `first: false`. */
  match(codexTurnId: string, toolCallId: string): { standing: Standing; first: boolean } {
    const key = `${codexTurnId}/${toolCallId}`;
    const earlier = this.#matched.get(key);
    const standing = this.#decisions.get(key) ?? earlier ?? "undecided";
    this.#decisions.delete(key);
    this.#matched.set(key, standing);
    return { standing, first: standing !== earlier };
  }
}
