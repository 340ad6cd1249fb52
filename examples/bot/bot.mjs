// A chat bot whose chat is the terminal: type `#room text`, or just text. docs/delivery.md says how to run it.
// For a real platform, call `hear` from its message event and send from `say`.
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { buffer } from "node:stream/consumers";
import { isSigned } from "./verify.mjs";

/**
 * @typedef {{ room: string } | null} Channel Null for a turn that came without one, from some other caller.
 * @typedef {{ type: "turn.message", data: { channel: Channel, text: string } }} Interim
 * @typedef {{ channel: Channel, reply: string | null, promptError: string | null, terminalReason: string }} Turn
 * @typedef {Interim | { type: "turn.ended", data: Turn }} Payload
 */

const MAX_BODY_BYTES = 64 * 2 ** 20;

const { TURNKEEPER_URL = "http://127.0.0.1:8787", TURNKEEPER_TOKEN, PORT = "8790" } = process.env;
const secret = process.env.TURNKEEPER_WEBHOOK_SECRET ?? "";
if (!TURNKEEPER_TOKEN || !secret) {
  console.error("Set TURNKEEPER_TOKEN and TURNKEEPER_WEBHOOK_SECRET to the gateway's values.");
  process.exit(1);
}

// A bot that must never repeat itself keeps these in its database, and drops them after some days.
/** @type {Set<string>} */
const handled = new Set();

/**
 * Queues a turn. The reply comes to the webhook, however long it takes.
 * @param {string} room
 * @param {string} messageId The platform's own, so that a message that it hands over twice runs once.
 * @param {string} message
 * @returns {Promise<void>}
 */
async function hear(room, messageId, message) {
  const response = await fetch(new URL(`/v1/sessions/${encodeURIComponent(`bot:${room}`)}/turns`, TURNKEEPER_URL), {
    method: "POST",
    headers: { authorization: `Bearer ${TURNKEEPER_TOKEN}`, prefer: "respond-async", "idempotency-key": messageId },
    body: JSON.stringify({ message, channel: { room } }),
  });
  const answer = await response.text();
  if (!response.ok) throw new Error(answer);
}

/**
 * @param {string} room
 * @param {string} text
 * @returns {Promise<void>}
 */
async function say(room, text) {
  console.log(`#${room} ${text}`);
}

/**
 * @param {Payload} payload
 * @returns {Promise<void>}
 */
async function deliver({ type, data }) {
  const room = data.channel?.room;
  if (!room) return;
  if (type === "turn.message") return say(room, data.text);
  if (data.reply !== null) await say(room, data.reply);
  if (data.terminalReason === "completed" || data.terminalReason === "released") return;
  await say(room, `(${data.promptError ?? data.terminalReason})`);
}

/**
 * Gives the status to answer with. A 2xx ends the gateway's retries, so it comes only once the message is out.
 * @param {import("node:http").IncomingMessage} request
 * @returns {Promise<number>}
 */
async function receive(request) {
  if (!(Number(request.headers["content-length"]) <= MAX_BODY_BYTES)) return 413;
  const body = await buffer(request);
  if (!isSigned(secret, request.headers, body)) return 401;
  const id = String(request.headers["webhook-id"]);
  if (!handled.has(id)) await deliver(JSON.parse(body.toString()));
  handled.add(id);
  return 204;
}

const server = createServer(async (request, response) => {
  const status = await receive(request).catch((error) => console.error(error));
  response.writeHead(status ?? 500).end();
});
await once(server.listen(Number(PORT), "127.0.0.1"), "listening");
console.error(`Listening for webhooks on port ${PORT}. Type a message.`);

for await (const line of createInterface({ input: process.stdin })) {
  const [, room = "general", text = ""] = /^(?:#(\S+)\s+)?(.*)$/s.exec(line) ?? [];
  if (text.trim()) await hear(room, randomUUID(), text).catch((error) => say(room, `(Not sent: ${error.message})`));
}
