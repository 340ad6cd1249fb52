// What Codex does, in the gateway's words. Nothing outside this folder reads Codex's own shapes.
import type { HookEvent } from "../model/hook.ts";
import type { ItemOf } from "../model/item.ts";
import type { Answers, ApprovalQuestion, HeldCall } from "../model/records.ts";
import type { Extra, Question } from "../model/turn.ts";
import type { Tokens } from "../model/usage.ts";
import type { Action } from "./actions.ts";

export interface MessageItem {
  kind: "message";
  id: string;
  text: string;
  /**
   * `unmarked` is from a provider that sends no phases: an answer, unless a tool call follows it. `interim` is for
   * the user at once, while the work goes on.
   */
  phase: "answer" | "partial" | "unmarked" | "commentary" | "interim";
  questions?: Question[];
}

export interface ToolItem {
  kind: "tool";
  id: string;
  /** As policies name it. */
  toolName: string;
  /** The command, for the shell. */
  detail?: string;
  failed: boolean;
}

export type Item =
  | MessageItem
  | ToolItem
  | { kind: "sleep"; id: string; durationMs: number }
  | { kind: "compaction" | "other"; id: string };

/** A call as the model wrote it. */
export interface IssuedCall {
  toolName: string;
  input: string;
  isScript: boolean;
}

export interface Failure {
  /** What the provider's words mention. */
  blames?: Extra[];
  /** A sentence that tells an operator what to do. */
  advice: string;
  /** From the likeliest to be the thread's fault to `setup`, which any thread would meet. A `race` is chance. */
  kind: "refusal" | "unclear" | "outage" | "setup" | "race";
  /** Codex itself dropped the model call, which can be made again on the same thread. */
  wasDropped?: boolean;
}

/** Codex's own account of a turn. */
export interface TurnReport {
  status: "running" | "completed" | "interrupted" | "failed";
  failure?: Failure;
  messages: MessageItem[];
  /** The `clientId` of each input that the turn holds. */
  receipts: string[];
}

/** One event of the model's stream. `broken` is a failed call; `unnamed` is from a provider that names no events. */
export type Beat = "request" | "item_begun" | "delta" | "item_done" | "keep_alive" | "ended" | "broken" | "unnamed";

/** What the log says of a model call, at its request and at its end. */
export interface CallFacts {
  model?: string;
  /** From the request to the response's headers, or to its failure. */
  waitedMs?: number;
  /** From those headers. */
  firstTokenMs?: number;
  tokens?: Tokens;
}

export type Happening =
  | { type: "threadIdle" | "threadActive" | "threadUnloaded" }
  /** A Stop hook has sent the model back to work. */
  | { type: "answerRejected" }
  | { type: "unreadable"; error: unknown }
  | { type: "turnStarted"; rootTurnId: string | undefined }
  | { type: "turnEnded"; report: TurnReport }
  | { type: "receipt"; clientId: string }
  /** `codexTime` is on Codex's clock, like a beat's. */
  | { type: "itemStarted"; item: Item; action?: Action; codexTime: number }
  | { type: "itemCompleted"; item: Item; action?: Action; codexTime?: number }
  | { type: "textDelta"; itemId: string; text: string }
  | { type: "toolOutput"; itemId: string; text?: string }
  | ({ type: "planUpdated" } & Pick<ItemOf<"plan">, "text" | "steps">)
  | { type: "modelOutput" | "rawReasoning" | "retrying" }
  | { type: "rawText"; message: MessageItem }
  | { type: "abortMarker"; text: string }
  /** `scriptId` names a code-mode script that the call waits for, or that goes on after it has returned. */
  | { type: "callIssued"; callId: string; scriptId?: string; call?: IssuedCall }
  | { type: "callReturned"; callId: string; scriptId?: string; output?: string; failed?: boolean }
  | { type: "hookStarted"; runId: string; hook: HookEvent | undefined }
  | { type: "hookCompleted"; runId: string; hook: HookEvent | undefined; failed: boolean }
  /** A model call and its tools are done. `tokens` is what that added, and `promptTokens` the size of its input. */
  | { type: "usage"; tokens: Tokens; promptTokens: number }
  | { type: "warning"; message: string }
  | { type: "pulse"; beat: Beat; codexTime: number; call?: CallFacts };

/** `threadId` is empty for a warning about the process as a whole. */
export type CodexEvent = Happening & { threadId: string; turnId: string | undefined };

/** Codex asks the gateway to run one of the gateway's own tools. */
export interface ToolRequest {
  threadId: string;
  turnId: string;
  callId: string;
  toolName: string;
  params: Record<string, unknown>;
  fromScript: boolean;
}

export interface ToolResult {
  text: string;
  success: boolean;
}

/** Codex, or an MCP server through it, waits for a person. */
export interface QuestionRequest {
  threadId: string;
  /** Codex cannot always tell which turn a server's question belongs to. */
  turnId: string | null;
  asked: Pick<HeldCall, "toolCallId" | "toolName" | "params" | "reason"> & { questions: ApprovalQuestion[] };
  /** Aborts if Codex stops waiting. */
  withdrawn: AbortSignal;
}

/** `decline` is somebody's choice, and `cancel` is the lack of one. */
export type QuestionReply = { action: "accept"; answers: Answers } | { action: "decline" | "cancel"; reason?: string };

export interface CodexListener {
  onEvent(event: CodexEvent): void;
  onToolRequest(request: ToolRequest): Promise<ToolResult>;
  /** Left out, every question is declined. */
  onQuestion?(request: QuestionRequest): Promise<QuestionReply>;
  /** Codex has doubts of its own about a command or a patch. Says whether it is to run all the same. */
  confirms?(turnId: string, callId: string): boolean;
}
