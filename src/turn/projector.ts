import type { CodexEvent, Item, MessageItem, TurnReport } from "../codex/events.ts";
import { Answers } from "./answers.ts";
import { NO_USAGE, type TurnUpdate, type Usage } from "./turn.ts";
import type { Signal } from "./watchdog.ts";

export interface ProjectorListener {
  onSignal(signal: Signal): void;
  onUpdate(update: TurnUpdate): void;
  /** Called once, when Codex is first seen to have the input. */
  onReceipt(): void;
}

/** What was sent to Codex. */
export interface Input {
  clientId: string;
  text: string;
}

/** Folds one turn's events into what the turn has said and done, and into signals for the watchdog. */
export class Projector {
  readonly #answers = new Answers();
  usage: Usage = NO_USAGE;
  received = false;
  /** Set once Codex has said, one way or another, that the turn is over. */
  report: TurnReport | undefined;
  readonly #phases = new Map<string, MessageItem["phase"]>();
  // A provider may use an id again, so an id names a call only until its result, and a message only until its twin.
  readonly #toolsRun = new Map<string, string>();
  readonly #startedCalls = new Set<string>();
  #twin: { id?: string; text: string } | undefined;
  #usedTool = false;
  #compacting = false;

  constructor(
    private readonly input: Input,
    private readonly listener: ProjectorListener,
  ) {}

  get answers(): readonly string[] {
    return this.#answers.texts;
  }

  /** For each: the command, or else the tool's name. */
  get toolsRun(): string[] {
    return [...this.#toolsRun.values()];
  }

  /** Takes only events of this turn, and of its thread as a whole. */
  apply(event: CodexEvent): void {
    const { onSignal, onUpdate } = this.listener;
    switch (event.type) {
      case "turnStarted":
        break;
      case "turnEnded":
        this.absorb(event.report);
        this.report ??= event.report;
        break;
      case "abortMarker":
        // Our own input comes back as a raw item too, and a user can type the marker.
        if (event.text === this.input.text.toWellFormed()) break;
        this.report ??= { status: "interrupted", answers: [], receipts: [] };
        break;
      case "receipt":
        this.#takeReceipts([event.clientId]);
        onSignal({ type: "modelOutput" });
        break;
      case "itemStarted":
        this.#itemStarted(event.item, event.codexTime);
        break;
      case "itemCompleted":
        this.#itemCompleted(event.item, event.codexTime);
        break;
      case "textDelta":
        onSignal({ type: "modelOutput" });
        onUpdate({
          type: "delta",
          itemId: event.itemId,
          phase: this.#phases.get(event.itemId) ?? "answer",
          text: event.text,
        });
        break;
      case "rawText":
        this.#rawText(event.message);
        break;
      case "rawReasoning":
        onSignal({ type: "continued" });
        break;
      case "toolOutput":
        onSignal({ type: "toolOutput", id: event.itemId });
        break;
      case "callIssued":
        this.#usedTool = true;
        onSignal({ type: "continued" });
        if (!this.#startedCalls.has(event.callId)) onSignal({ type: "opened", id: event.callId, work: "tool" });
        break;
      case "callReturned":
        this.#usedTool = true;
        this.#startedCalls.delete(event.callId);
        onSignal({ type: "returned", id: event.callId });
        break;
      case "hookStarted":
        this.#usedTool ||= event.hook === "PreToolUse";
        onSignal({ type: "opened", id: event.runId, work: "hook" });
        break;
      case "hookCompleted":
        onSignal({ type: "closed", id: event.runId });
        break;
      case "usage":
        this.usage = addUsage(this.usage, event.usage);
        onSignal({ type: "roundEnded" });
        break;
      case "retrying":
        onSignal({ type: "retrying" });
        onUpdate({ type: "retry" });
        break;
      case "pulse":
        onSignal(event);
        break;
      default:
        onSignal({ type: event.type });
    }
  }

  /** Takes from Codex's own account whatever the notifications failed to bring. */
  absorb({ status, answers, receipts }: TurnReport): void {
    this.#takeReceipts(receipts);
    const last = answers.findLast(isAnswer);
    if (!last) return;
    if (!this.answers.includes(last.text)) this.#capture(last);
    if (status === "completed") this.#answers.closeWith(last.text);
  }

  #takeReceipts(clientIds: string[]): void {
    if (this.received || !clientIds.includes(this.input.clientId)) return;
    this.received = true;
    this.listener.onReceipt();
  }

  #itemStarted(item: Item, codexTime: number): void {
    const { onSignal, onUpdate } = this.listener;
    const work = item.kind === "tool" || item.kind === "sleep" ? "tool" : "output";
    onSignal({ type: "continued" });
    onSignal({ type: "opened", id: item.id, work, codexTime });
    if (item.kind === "compaction") this.#compacting = true;
    if (item.kind === "message") this.#phases.set(item.id, item.phase);
    if (item.kind !== "tool") return;
    this.#usedTool = true;
    const what = item.detail ?? item.toolName;
    this.#toolsRun.set(`${item.id} ${what}`, what);
    this.#startedCalls.add(item.id);
    onUpdate({ type: "tool", toolCallId: item.id, toolName: item.toolName });
  }

  #itemCompleted(item: Item, codexTime: number | undefined): void {
    const { onSignal } = this.listener;
    onSignal({ type: "closed", id: item.id });
    if (item.kind === "compaction") this.#compacting = false;
    if (item.kind === "tool") this.#usedTool = true;
    if (item.kind !== "message") return;
    this.#twin = item;
    onSignal(this.#capture(item) ? { type: "answer", raw: false, codexTime } : { type: "continued" });
  }

  #rawText(message: MessageItem): void {
    const { onSignal } = this.listener;
    const isTwin = this.#twin?.id === message.id || this.#twin?.text === message.text;
    if (isTwin) this.#twin = { text: message.text };
    if (isTwin || this.#compacting) return;
    onSignal({ type: "closed", id: message.id });
    // After a tool, raw text may be the model thinking aloud before its next call.
    onSignal(this.#capture(message) && !this.#usedTool ? { type: "answer", raw: true } : { type: "continued" });
  }

  /** Whether the message is an answer, new or not. */
  #capture(message: MessageItem): boolean {
    if (!isAnswer(message)) return false;
    const { id, text } = message;
    if (this.#answers.add(text)) this.listener.onUpdate({ type: "answer", itemId: id, text });
    return true;
  }
}

function isAnswer({ phase, text }: MessageItem): boolean {
  return phase === "answer" && text.trim() !== "";
}

function addUsage(a: Usage, b: Usage): Usage {
  return {
    inputTokens: a.inputTokens + b.inputTokens,
    outputTokens: a.outputTokens + b.outputTokens,
    totalTokens: a.totalTokens + b.totalTokens,
  };
}
