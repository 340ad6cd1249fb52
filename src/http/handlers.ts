// All that answers HTTP. The server loads it late, so that Codex need not wait for it.
import type { IncomingMessage, RequestListener } from "node:http";
import type { Duplex } from "node:stream";
import { getRequestListener } from "@hono/node-server";
import type { Gateway } from "../service/gateway.ts";
import { createApp } from "./app.ts";
import { acceptLink } from "./link.ts";
import type { KnownTokens } from "./tokens.ts";

export interface Handlers {
  onRequest: RequestListener;
  onUpgrade(request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void>;
}

export function createHandlers(gateway: Gateway, tokens: KnownTokens): Handlers {
  return {
    onRequest: getRequestListener(createApp(gateway, tokens).fetch),
    onUpgrade: (...upgrade) => acceptLink(gateway, tokens, ...upgrade),
  };
}
