// biome-ignore-all lint/suspicious/noExplicitAny: tests read JSON freely
import { once } from "node:events";
import { createServer, type IncomingHttpHeaders, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { Webhook } from "standardwebhooks";
import { onTestFinished } from "vitest";

export const SECRET = `whsec_${Buffer.from("a signing key that only tests use").toString("base64")}`;
export const WEBHOOK_ENV = { TURNKEEPER_WEBHOOK_SECRET: SECRET };

export interface Received {
  id: string;
  type: string;
  data: any;
  url: string;
  headers: IncomingHttpHeaders;
  body: string;
  at: number;
}

/** Gives a status, or nothing to leave the response to itself. */
export type Responder = (received: Received, response: ServerResponse) => number | undefined | Promise<number>;

/** A webhook that verifies with the reference library. A bad signature is an unhandled rejection, and fails the run. */
export async function startReceiver(respond: Responder = () => 204) {
  const server = createServer(async (request, response) => {
    const { headers, url = "" } = request;
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    const { type, data } = new Webhook(SECRET).verify(body, headers as Record<string, string>) as Received;
    const received = { id: String(headers["webhook-id"]), type, data, url, headers, body, at: performance.now() };
    receiver.attempts.push(received);
    const status = await receiver.respond(received, response);
    if (status === undefined) return;
    if (status < 300) receiver.accepted.push(received);
    response.writeHead(status).end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/hook`;
  const receiver = { url, respond, attempts: [] as Received[], accepted: [] as Received[] };
  return receiver;
}
