// Turns what the monitor sees and the relay decides into each turn's items and stream. It knows no queue, claim or store.
import type { CodexEvent } from "../codex/events.ts";
import type { TurnItem } from "../model/item.ts";
import type { Turn, TurnRef, TurnUpdate } from "../model/turn.ts";
import type { DecidedCall } from "./call-content.ts";
import { Calls } from "./calls.ts";
import { Items } from "./items.ts";
import { Words } from "./words.ts";

/** A turn, and the lease without which nothing of it still runs. A turn is always named by the same `TurnRef` object. */
export interface Recorded {
  turn: TurnRef;
  fence: number;
}

export interface RecordSink {
  item(of: Recorded, item: TurnItem): void;
  update(turn: TurnRef, update: TurnUpdate): void;
  /** Settles once all that came before is stored. */
  flush(): Promise<void>;
}

interface TurnRecord {
  items: Items;
  calls: Calls;
  words: Words;
  patched: Set<string>;
}

export class Recorder {
  /** Each lasts as long as anything could still tell of its turn. */
  readonly #records = new WeakMap<TurnRef, TurnRecord>();

  constructor(
    private readonly sink: RecordSink,
    private readonly outputChars: number,
  ) {}

  /** Takes the events of the turn and of its subagents, also after it has ended. */
  observe(of: Recorded, event: CodexEvent, ofSubagent: boolean): void {
    const { items, calls, words, patched } = this.#record(of);
    const { threadId, turnId = "" } = event;
    if (ofSubagent) items.threadOfCodexTurn.set(turnId, threadId);
    words.apply(event, turnId);
    calls.apply(event, turnId);
    const action = event.type === "itemCompleted" ? event.action : undefined;
    if (action?.type === "file_change" && action.outcome === "completed")
      for (const { path, movedTo } of action.changes) patched.add(path).add(movedTo ?? path);
  }

  decided(of: Recorded, call: DecidedCall): void {
    const { items, calls, words } = this.#record(of);
    const { codexTurnId, toolCallId, toolName, action, rule, reason } = call;
    if (!items.threadOfCodexTurn.has(codexTurnId)) words.calledTool(codexTurnId);
    this.tell(of, { type: "decision", toolCallId, toolName, action, rule, reason });
    calls.decided(call);
  }

  /** The model has been given a message that was steered into the turn. */
  steered(of: Recorded, { id, message: text, author }: Pick<Turn, "id" | "message" | "author">): void {
    const { items } = this.#record(of);
    items.end(items.make(id, "", { type: "message", role: "user", phase: null, text, author }), "completed");
  }

  /** Adds an event to the turn's stream, unless that has ended. */
  tell(of: Recorded, update: TurnUpdate): void {
    const { items, words } = this.#record(of);
    if (!items.isLate) this.sink.update(of.turn, update);
    if (update.type === "answer") words.answer(update.itemId, update.text);
  }

  /** `running` has the ids of the turn's commands, and of its subagents' threads, that go on. */
  stopAllBut(of: Recorded, running: ReadonlySet<string>): void {
    const { calls, words } = this.#record(of);
    calls.stopAllBut(running);
    words.forget();
  }

  /** The files that the turn's patches have changed, by their paths as the agent sees them. */
  patched(of: Recorded): Iterable<string> {
    return this.#record(of).patched;
  }

  /** Ends the turn's stream. This must settle before the ending is stored, since a reader stops at the ending. */
  async endStream(of: Recorded): Promise<void> {
    this.#record(of).items.isLate = true;
    await this.sink.flush();
  }

  #record({ turn, fence }: Recorded): TurnRecord {
    const known = this.#records.get(turn);
    if (known) return known;
    const items: Items = new Items(this.outputChars, (item) => {
      this.sink.item({ turn, fence }, item);
      if (!items.isLate) this.sink.update(turn, { type: "item", item });
    });
    const record = { items, calls: new Calls(items), words: new Words(items), patched: new Set<string>() };
    this.#records.set(turn, record);
    return record;
  }
}
