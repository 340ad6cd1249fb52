// The second line of promise 1: every tool that Codex starts is matched with a decision. It detects, and cannot undo.
import { RecentMap } from "../base/recent-map.ts";

export type Standing = "allowed" | "denied" | "undecided";

// A tool starts moments after its decision, so only recent ones are needed.
const CAPACITY = 4096;

export class Ledger {
  readonly #decisions = new RecentMap<string, Standing>(CAPACITY);
  readonly #matched = new RecentMap<string, Standing>(CAPACITY);

  /** Called before the answer leaves. A patch typed into the shell is decided twice, and the last word stands. */
  record(relayId: string, toolCallId: string, action: "allow" | "deny"): void {
    this.#decisions.set(`${relayId}/${toolCallId}`, action === "allow" ? "allowed" : "denied");
  }

  /** A decision covers one tool. Asking again about the same tool gives the same standing, and `first: false`. */
  match(relayId: string, codexTurnId: string, toolCallId: string): { standing: Standing; first: boolean } {
    const earlier = this.#matched.get(`${codexTurnId}/${toolCallId}`);
    const standing = this.#decisions.get(`${relayId}/${toolCallId}`) ?? earlier ?? "undecided";
    this.#decisions.delete(`${relayId}/${toolCallId}`);
    this.#matched.set(`${codexTurnId}/${toolCallId}`, standing);
    return { standing, first: standing !== earlier };
  }
}
