export type Action = "allow" | "ask" | "deny";

export const STRICTNESS: Readonly<Record<Action, number>> = { allow: 0, ask: 1, deny: 2 };

export type ToolParams = Record<string, unknown>;

/** A tool call that waits for a decision. */
export interface ToolCall {
  /** `exec` for the shell and `apply_patch` for a patch, both with `params.command`; otherwise the tool's own name. */
  toolName: string;
  params: ToolParams;
  /** The id of the turn that the call is booked to. */
  runId: string;
  toolCallId: string;
}

/** Where a call comes from. */
export interface CallContext {
  session: string;
  agent: string;
  /** The agent's workspace, as an absolute path. */
  workspace: string;
  /** The folder that the call runs in, as an absolute path. */
  cwd: string;
  /** True when the call's turn has already ended. */
  late: boolean;
  /** Aborted once nobody waits for the answer. */
  signal: AbortSignal;
}

export interface Verdict {
  action: Action;
  /** What decided, as the audit log names it. */
  rule: string;
  /** A sentence for the model and the operator. */
  reason: string;
  /** Replaces the call's parameters, for the later policies and for the tool. */
  params?: ToolParams;
}

/** One link of the chain. It answers `undefined` when it has no opinion; a throw denies the call. */
export interface Policy {
  name: string;
  judge(call: ToolCall, context: CallContext): Verdict | undefined | Promise<Verdict | undefined>;
}
