import type { CodexEvent, MessageItem } from "../codex/events.ts";
import type { ItemOf } from "../model/item.ts";
import type { Items } from "./items.ts";

/**
 * Records what a turn's agent says, thinks and plans. The turn's own answers do not come from Codex's events, but from
 * the monitor, which alone knows when an answer can no longer be sent back.
 */
export class Words {
  /** Messages with no phase: commentary if a tool call follows, and otherwise answers. */
  #unmarked: MessageItem[] = [];
  #commentary: MessageItem | undefined;
  /** The last thing that each of Codex's turns said, since a notification can come twice. */
  readonly #last = new Map<string, string>();

  constructor(private readonly items: Items) {}

  apply(event: CodexEvent, turnId: string): void {
    const ofSubagent = this.items.threadOfCodexTurn.has(turnId);
    const callsTool = event.type === "callIssued" || (event.type === "hookStarted" && event.hook === "PreToolUse");
    if (callsTool && !ofSubagent) this.calledTool(turnId);
    if (event.type === "answerRejected" && !ofSubagent) this.#unmarked = [];
    if (event.type === "turnEnded") this.#last.delete(turnId);
    if (event.type === "planUpdated") {
      const { text, steps } = event;
      this.items.end(this.items.make("plan", turnId, { type: "plan", text, steps }), "completed");
    }
    if (event.type !== "itemCompleted") return;

    const { item, action } = event;
    const text = item.kind === "message" ? item.text : action && "text" in action ? action.text : "";
    if (text.trim() === "" || this.#last.get(turnId) === `${item.id} ${text}`) return;
    this.#last.set(turnId, `${item.id} ${text}`);
    if (item.kind !== "message") {
      const content = action?.type === "plan" ? { type: action.type, steps: [] } : ({ type: "reasoning" } as const);
      this.items.end(this.items.make(item.id, turnId, { ...content, text }), "completed");
    } else if (item.phase === "commentary" || item.phase === "interim") this.#say(item, turnId, item.phase);
    else if (ofSubagent) this.#say(item, turnId, item.phase === "unmarked" ? null : "answer");
    else if (item.phase === "unmarked") this.#unmarked.push(item);
  }

  calledTool(turnId: string): void {
    for (const message of this.#unmarked.splice(0)) this.#say(message, turnId, "commentary");
  }

  answer(id: string, text: string): void {
    this.#unmarked = [];
    // A turn that says nothing else has its commentary for an answer.
    if (this.#commentary?.id === id && text.endsWith(this.#commentary.text)) return;
    this.#say({ kind: "message", id, text, phase: "answer" }, "", "answer");
  }

  /** A turn's record is kept long after the turn, and its text need not be. */
  forget(): void {
    this.#unmarked = [];
    this.#commentary = undefined;
    this.#last.clear();
  }

  #say(message: MessageItem, turnId: string, phase: ItemOf<"message">["phase"]): void {
    const item = this.items.make(message.id, turnId, { type: "message", role: "assistant", phase, text: message.text });
    if (phase === "commentary" && item.subagent === null) this.#commentary = message;
    this.items.end(item, "completed");
  }
}
