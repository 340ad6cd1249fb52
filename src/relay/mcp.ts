// As much of an MCP server as a hook needs. It lists no tool, so the model cannot find the one that it has.
import { VERSION } from "../base/version.ts";
import { eventOfPayload, MCP_TOOL } from "../codex/hook-wire.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { isHookEvent } from "./hook.ts";

export interface McpMessage {
  id?: number | string;
  method?: string;
  params?: { protocolVersion?: string; name?: string; arguments?: unknown };
}

/** Gives nothing for a notification. */
export async function answerMcp(
  dispatcher: Dispatcher,
  relayId: string,
  { id, method, params }: McpMessage,
  hangUp: AbortSignal,
): Promise<object | undefined> {
  if (id === undefined) return undefined;
  const reply = (result: object): object => ({ jsonrpc: "2.0", id, result });
  if (method === "initialize") {
    const serverInfo = { name: "turnkeeper", version: VERSION };
    return reply({ protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo });
  }
  if (method === "tools/list") return reply({ tools: [] });
  if (method === "ping") return reply({});
  if (method !== "tools/call" || params?.name !== MCP_TOOL) {
    return { jsonrpc: "2.0", id, error: { code: -32601, message: "Method not found" } };
  }
  const rawPayload = params.arguments;
  const event = eventOfPayload(rawPayload);
  const { stdout } = isHookEvent(event)
    ? await dispatcher.invoke({ provider: "codex", relayId, event, rawPayload }, "mcp", hangUp)
    : await dispatcher.reject("PreToolUse", "it names no hook event");
  return reply({ content: [{ type: "text", text: stdout }] });
}
