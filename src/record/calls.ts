// A call is told of by two sources: the relay decides it, and Codex then starts it, or says nothing more of it.
import type { Action } from "../codex/actions.ts";
import type { CodexEvent, TurnReport } from "../codex/events.ts";
import type { CallItem, ItemOf, ItemStatus } from "../model/item.ts";
import { type CallContent, type DecidedCall, decidedContent, startedContent, toolContent } from "./call-content.ts";
import { Clip } from "./clip.ts";
import type { Items } from "./items.ts";

interface Call {
  item: CallItem | ItemOf<"compaction">;
  id: string;
  codexTurnId: string;
  /** `answered`: Codex has our decision, so the call starts before its round of tools ends, or never. */
  stage: "decided" | "answered" | "started";
  /** A subagent's. */
  threadId?: string;
  printed?: { clip: Clip; shownAt: number; timer?: NodeJS.Timeout };
}

const NOT_RUN = "The call was allowed, and Codex did not run it.";
// A script can make a call after its turn has ended, and no round of tools ends after that.
const LATE_START_MS = 5000;
const PRINT_EVERY_MS = 200;
// The wait between two versions of an output grows with the command's age, so that their number stays small.
const SLOWING = { whole: 0.01, cut: 0.25 };
const UNSTARTED_KEPT = 64;

/** Follows one turn's calls, its subagents and its compactions from their start to their end. */
export class Calls {
  readonly #open = new Set<Call>();
  /** Given up for never having started. A slow one may yet start, and is then taken up again. */
  #unstarted: Call[] = [];
  /** Calls that get an item only if they return without having had one. */
  readonly #issued = new Map<string, CallContent>();
  readonly #endedTurns = new Set<string>();

  constructor(private readonly items: Items) {}

  decided(decided: DecidedCall): void {
    const { codexTurnId, toolCallId, action, rule, reason } = decided;
    const content = decidedContent(decided);
    const earlier = toolCallId === "" ? this.#escalating(codexTurnId, content) : undefined;
    if (toolCallId === "" && !earlier && action === "allow") return;
    const call = earlier ?? this.#begin(toolCallId, codexTurnId, content, "decided");
    Object.assign(call.item, { decision: { action, rule }, reason });
    if (action === "deny") this.#end(call, "denied");
    else this.items.show(call.item);
    if (this.#endedTurns.has(codexTurnId)) setTimeout(() => this.#giveUp(call), LATE_START_MS).unref();
  }

  apply(event: CodexEvent, turnId: string): void {
    switch (event.type) {
      case "itemStarted":
        if (event.action) this.#started(event.item.id, turnId, event.action);
        break;
      case "itemCompleted":
        if (event.action) this.#completed(event.item.id, turnId, event.action);
        break;
      case "toolOutput":
        if (event.text) this.#print(this.#find(turnId, event.itemId)[0], event.text);
        break;
      case "callIssued": {
        if (!event.call) break;
        const content = toolContent(event.callId, event.call.toolName, event.call.input);
        if (!event.call.isScript) this.#issued.set(event.callId, content);
        else if (this.#find(turnId, event.callId).length === 0)
          this.items.show(this.#begin(event.callId, turnId, content, "started").item);
        break;
      }
      case "callReturned":
        this.#returned(event.callId, turnId, event.output ?? "", event.failed ?? false);
        break;
      case "hookCompleted":
        for (const call of this.#of(turnId))
          if (call.stage === "decided" && event.runId.endsWith(call.id)) call.stage = "answered";
        break;
      case "usage":
        for (const call of this.#of(turnId)) if (call.stage === "answered") this.#giveUp(call);
        break;
      case "turnStarted":
        if (this.items.threadOfCodexTurn.has(turnId)) this.#subagentStarted(event.threadId);
        break;
      case "turnEnded":
        this.#turnEnded(event.threadId, turnId, event.report);
        break;
    }
  }

  /** `running` has the ids of the commands, and of the subagents' threads, that go on. */
  stopAllBut(running: ReadonlySet<string>): void {
    this.#issued.clear();
    for (const call of this.#open) if (!running.has(call.threadId ?? call.id)) this.#end(call, "stopped");
    this.#unstarted = [];
  }

  #started(id: string, turnId: string, action: Action): Call | undefined {
    const open = this.#find(turnId, id);
    let call = open.find(({ stage }) => stage !== "started");
    if (!call && open.length > 0) return undefined;
    call ??= this.#takeUpAgain(id, turnId);
    const content = action.type === "compaction" ? { type: action.type } : startedContent(id, action);
    call ??= content && this.#begin(id, turnId, content, "started");
    if (!call) return undefined;
    call.stage = "started";
    this.#fill(call, action);
    this.items.show(call.item);
    return call;
  }

  #completed(id: string, turnId: string, action: Action): void {
    // For calls that run at once under one id, Codex reports one start and every end.
    const open = this.#find(turnId, id);
    const isSame = ({ item }: Call): boolean =>
      item.type === "command" && action.type === "command" && action.command.includes(item.command);
    const isNews = !this.items.has(id) || this.#unstarted.some((each) => each.id === id);
    const call = open.find(isSame) ?? open[0] ?? (isNews ? this.#started(id, turnId, action) : undefined);
    if (!call) return;
    call.stage = "started";
    this.#fill(call, action);
    if ("durationMs" in call.item) call.item.durationMs = action.durationMs ?? null;
    // A subagent has only been started, and ends with its own turn.
    if (call.threadId === undefined || action.outcome !== "completed") this.#end(call, action.outcome);
  }

  /** A command keeps the text that was decided on, which Codex wraps in a call of the shell. */
  #fill(call: Call, action: Action): void {
    const { item } = call;
    if (item.type === "command" && action.type === "command")
      Object.assign(item, { cwd: action.cwd, exitCode: action.exitCode });
    if (item.type === "file_change" && action.type === "file_change") item.changes = action.changes;
    if ("output" in item && "output" in action && action.output !== undefined) {
      item.output = action.output;
      clearTimeout(call.printed?.timer);
      call.printed = undefined;
    }
    if (item.type === "subagent" && action.type === "subagent" && action.threadId) {
      call.threadId = action.threadId;
      this.items.subagentOfThread.set(action.threadId, item.id);
    }
  }

  #print(call: Call | undefined, text: string): void {
    if (call?.item.type !== "command") return;
    const { item } = call;
    call.printed ??= { clip: new Clip(this.items.outputChars), shownAt: Date.now() };
    const { printed } = call;
    printed.clip.add(text);
    if (printed.timer || this.items.outputChars === 0) return;
    const age = printed.shownAt - Date.parse(item.startedAt);
    const dueAt = printed.shownAt + PRINT_EVERY_MS + age * SLOWING[printed.clip.isCut ? "cut" : "whole"];
    const show = (): void => {
      Object.assign(printed, { shownAt: Date.now(), timer: undefined });
      this.items.show(Object.assign(item, { output: printed.clip.text, truncated: printed.clip.isCut }));
    };
    printed.timer = setTimeout(show, Math.max(0, dueAt - Date.now())).unref();
  }

  /** Codex tells of this only on a thread that its process has started, and not of the calls inside a script. */
  #returned(id: string, turnId: string, output: string, failed: boolean): void {
    const issued = this.#issued.get(id);
    this.#issued.delete(id);
    const call =
      this.#find(turnId, id)[0] ?? (issued && !this.items.has(id) ? this.#begin(id, turnId, issued, "started") : null);
    if (call?.item.type === "tool_call") {
      call.item.output = output;
      this.#end(call, failed ? "failed" : "completed");
    } else if (call) this.#giveUp(call, output);
  }

  /** A subagent that is given more work has a new turn, and no call starts it. */
  #subagentStarted(threadId: string): void {
    const isExpected = ({ item, threadId: own = threadId }: Call): boolean =>
      item.type === "subagent" && own === threadId;
    if ([...this.#open].some(isExpected)) return;
    const action: Action = { type: "subagent", threadId, outcome: "completed" };
    this.#started(threadId, "", action);
  }

  /** Commands and subagents can outlive the turn that began them, and so can the calls of its scripts. */
  #turnEnded(threadId: string, turnId: string, { status }: TurnReport): void {
    this.#endedTurns.add(turnId);
    for (const call of this.#of(turnId)) {
      const goesOn = call.stage === "started" && (call.item.type === "command" || call.threadId !== undefined);
      if (status === "completed") this.#giveUp(call);
      else if (!goesOn) this.#end(call, "stopped");
    }
    const outcome = status === "completed" || status === "failed" ? status : "stopped";
    for (const call of this.#open) if (call.threadId === threadId) this.#end(call, outcome);
  }

  /** Ends a call that has not started. Many small tools run with no word from Codex, but these three never do. */
  #giveUp(call: Call, reason = NOT_RUN): void {
    if (call.stage === "started" || !this.#open.has(call)) return;
    if (call.item.type !== "tool_call") Object.assign(call.item, { reason });
    this.#end(call, call.item.type === "tool_call" ? "completed" : "refused");
  }

  #takeUpAgain(id: string, turnId: string): Call | undefined {
    const call = this.#unstarted.findLast((each) => each.id === id && each.codexTurnId === turnId);
    if (!call) return undefined;
    this.#unstarted = this.#unstarted.filter((each) => each !== call);
    this.#open.add(call);
    Object.assign(call.item, { status: "running", endedAt: null, reason: null, durationMs: null });
    return call;
  }

  /** The call that a request to leave the sandbox is about. */
  #escalating(turnId: string, asked: CallContent): Call | undefined {
    const isSame = ({ item }: Call): boolean =>
      item.type === "command" && asked.type === "command" ? item.command === asked.command : item.type === asked.type;
    return asked.type === "tool_call" ? undefined : this.#of(turnId).findLast(isSame);
  }

  #begin(id: string, codexTurnId: string, content: CallContent | { type: "compaction" }, stage: Call["stage"]): Call {
    const call = { item: this.items.make(id, codexTurnId, content), id, codexTurnId, stage };
    this.#open.add(call);
    return call;
  }

  #end(call: Call, status: ItemStatus): void {
    const { item, printed } = call;
    this.#open.delete(call);
    clearTimeout(printed?.timer);
    if (printed) Object.assign(item, { output: printed.clip.text, truncated: printed.clip.isCut });
    if (call.stage !== "started" && status !== "denied")
      this.#unstarted = [...this.#unstarted, call].slice(-UNSTARTED_KEPT);
    this.items.end(item, status);
  }

  #of(turnId: string): Call[] {
    return [...this.#open].filter(({ codexTurnId }) => codexTurnId === turnId);
  }

  #find(turnId: string, id: string): Call[] {
    return this.#of(turnId).filter((call) => call.id === id);
  }
}
