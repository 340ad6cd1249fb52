// The package's exports: the types that a plugin is written against.
export type {
  AfterToolCallEvent,
  BeforeToolCallResult,
  ContextRequest,
  FinalizeEvent,
  FinalizeResult,
  Plugin,
  PluginTool,
} from "./policy/plugin.ts";
export type { CallContext, ToolCall, ToolParams } from "./policy/policy.ts";
export type { Entry } from "./transcript/entry.ts";
export type { TerminalReason, Turn } from "./turn/turn.ts";
