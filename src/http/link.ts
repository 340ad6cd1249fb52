// The WebSocket on which a wrapper talks to the gateway.
import { type IncomingMessage, STATUS_CODES } from "node:http";
import type { Duplex } from "node:stream";
import { z } from "zod";
import { Refusal } from "../base/errors.ts";
import { WRAP_MODES } from "../model/link.ts";
import type { Gateway } from "../service/gateway.ts";
import { describeFailure, invalid } from "./failure.ts";
import type { KnownTokens } from "./tokens.ts";

const greetingSchema = z.object({
  client: z
    .string()
    .min(1)
    .max(128)
    .regex(/^[^\p{C}]+$/u),
  mode: z.enum(WRAP_MODES),
  agent: z.string().optional(),
});

export async function acceptLink(
  gateway: Gateway,
  tokens: KnownTokens,
  request: IncomingMessage,
  socket: Duplex,
  head: Buffer,
): Promise<void> {
  try {
    const caller = tokens.callerOf(request.headers.authorization);
    if (!caller) throw new Refusal("unauthorized", "The gateway does not have this TURNKEEPER_WRAP_TOKEN.");
    const greeting = greetingSchema.safeParse(Object.fromEntries(new URLSearchParams(request.url?.split("?")[1])));
    if (!greeting.success) throw invalid(greeting.error, "query");
    const accept = await gateway.as(caller).openLink(greeting.data);
    const { WebSocketServer } = await import("ws");
    new WebSocketServer({ noServer: true, clientTracking: false }).handleUpgrade(request, socket, head, accept);
  } catch (error) {
    const { status, code, message } = describeFailure(error, gateway);
    const headers = `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\ncontent-type: application/json\r\nconnection: close`;
    socket.end(`${headers}\r\n\r\n${JSON.stringify({ error: { code, message } })}`);
  }
}
