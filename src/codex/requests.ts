import type { CodexListener } from "./events.ts";
import type { WireParams } from "./wire.ts";

// Decisions are made in the hooks. A question that gets past them is one that nobody allowed.
const REFUSALS: Record<string, object> = {
  "item/commandExecution/requestApproval": { decision: "decline" },
  "item/fileChange/requestApproval": { decision: "decline" },
  "item/permissions/requestApproval": { permissions: {}, scope: "turn" },
  "item/tool/requestUserInput": { answers: {} },
  "mcpServer/elicitation/request": { action: "decline", content: null },
};

/** Answers a request from Codex, safely whatever it is. */
export async function answerRequest(method: string, params: WireParams, listener: CodexListener): Promise<object> {
  if (method === "item/tool/call") {
    const { threadId = "", turnId = "", callId = "", tool: toolName = "" } = params;
    const request = { threadId, turnId, callId, toolName, params: params.arguments ?? {} };
    const { text, success } = await listener.onToolRequest(request);
    return { contentItems: [{ type: "inputText", text }], success };
  }
  const refusal = REFUSALS[method];
  if (!refusal) throw new Error(`Turnkeeper does not answer ${method}.`);
  return refusal;
}
