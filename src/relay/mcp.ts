// As much of an MCP server as a hook needs. It lists no tool, so the model cannot find the one that it has.
import { VERSION } from "../base/version.ts";
import { eventOfPayload, MCP_TOOL } from "../codex/hook-wire.ts";
import type { Dispatcher } from "./dispatcher.ts";
import { type HookOutput, isHookEvent } from "./hook.ts";

type RequestId = number | string;

export interface McpMessage {
  id?: RequestId;
  method?: string;
  params?: { protocolVersion?: string; name?: string; arguments?: unknown; requestId?: RequestId };
}

export class McpServer {
  /** The calls that wait for an answer, so that Codex can cancel one. */
  readonly #open = new Map<string, AbortController>();

  constructor(private readonly dispatcher: Dispatcher) {}

  /** Gives nothing for a notification. */
  async answer(
    relayId: string,
    client: string,
    { id, method, params }: McpMessage,
    hangUp: AbortController,
  ): Promise<object | undefined> {
    const key = `${relayId}/${client}/${id ?? params?.requestId}`;
    if (method === "notifications/cancelled") this.#open.get(key)?.abort();
    if (id === undefined) return undefined;
    if (method === "initialize") {
      const serverInfo = { name: "turnkeeper", version: VERSION };
      return reply(id, { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo });
    }
    if (method === "tools/list") return reply(id, { tools: [] });
    if (method === "ping") return reply(id, {});
    if (method !== "tools/call" || params?.name !== MCP_TOOL) {
      return { jsonrpc: "2.0", id, error: { code: -32601, message: "Method not found" } };
    }
    this.#open.set(key, hangUp);
    try {
      return toolResult(id, await this.#call(relayId, params.arguments, hangUp.signal));
    } finally {
      this.#open.delete(key);
    }
  }

  #call(relayId: string, rawPayload: unknown, hangUp: AbortSignal): Promise<HookOutput> {
    const event = eventOfPayload(rawPayload);
    return isHookEvent(event)
      ? this.dispatcher.invoke({ provider: "codex", relayId, event, rawPayload }, "mcp", hangUp)
      : this.dispatcher.reject(relayId, "PreToolUse", "mcp", "it names no hook event");
  }
}

/** Codex reads the text as it would a command hook's stdout. */
export function toolResult(id: RequestId, { stdout }: HookOutput): object {
  return reply(id, { content: [{ type: "text", text: stdout }] });
}

function reply(id: RequestId, result: object): object {
  return { jsonrpc: "2.0", id, result };
}
