// Codex reaches an exec-server only by WebSocket, and a sandbox has no network. So each connection is joined to the
// stdio of one sandbox: a message is a line. The two end together.
import { createHmac, randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import type { Readable } from "node:stream";
import { type WebSocket, WebSocketServer } from "ws";
import { ignore } from "../../base/async.ts";
import { messageOf } from "../../base/errors.ts";
import { type ExecEffect, readExecRequest, UNKNOWN_SESSION } from "../../codex/exec-wire.ts";
import type { Launched } from "./bubblewrap.ts";

export interface FarEnd {
  start(): Launched;
  /** Why this may not happen, if it may not. */
  objection(effect: ExecEffect): string | undefined;
}

// The agent can take over its exec-server, so what comes from there may be anything.
const MAX_LINE_BYTES = 64 * 2 ** 20;
const MAX_UNSENT_BYTES = 2 ** 20;
const LF = 10;

export class Bridge {
  readonly #secret = randomBytes(32);
  readonly #server: WebSocketServer;
  readonly url: Promise<string>;

  constructor(private readonly find: (id: string) => FarEnd | undefined) {
    const verifyClient = ({ req }: { req: IncomingMessage }): boolean => this.#idOf(req) !== undefined;
    this.#server = new WebSocketServer({ host: "127.0.0.1", port: 0, verifyClient });
    this.#server.on("connection", (socket, request) => this.#serve(socket, this.#idOf(request) ?? ""));
    this.url = once(this.#server, "listening").then(
      () => `ws://127.0.0.1:${(this.#server.address() as AddressInfo).port}`,
    );
    this.#server.on("error", ignore);
  }

  /** Opens one sandbox and no other. It stays good while that is closed: a refused handshake is retried for 45 s. */
  tokenFor(id: string): string {
    return `${id}.${createHmac("sha256", this.#secret).update(id).digest("hex")}`;
  }

  close(): void {
    for (const socket of this.#server.clients) socket.terminate();
    this.#server.close();
  }

  #idOf({ headers }: IncomingMessage): string | undefined {
    const id = /^Bearer ([\w-]+)\./.exec(headers.authorization ?? "")?.[1] ?? "";
    const given = Buffer.from(headers.authorization ?? "");
    const expected = Buffer.from(`Bearer ${this.tokenFor(id)}`);
    return given.length === expected.length && timingSafeEqual(given, expected) ? id : undefined;
  }

  #serve(socket: WebSocket, id: string): void {
    let sandbox: Launched | undefined;
    socket.on("error", ignore);
    socket.on("close", () => sandbox?.kill());
    socket.on("message", (data: Buffer) => {
      let refuse = (_reason: string): void => socket.terminate();
      try {
        const { resumes, effect, refusal } = readExecRequest(data);
        refuse = (reason) => socket.send(refusal(reason));
        if (resumes) return refuse(UNKNOWN_SESSION);
        const farEnd = this.find(id);
        if (!farEnd) return refuse("The sandbox is closed.");
        const objection = effect && farEnd.objection(effect);
        if (objection) return refuse(objection);
        sandbox ??= join(farEnd.start(), socket);
        if (effect?.type === "command") sandbox.expectWork();
        const { stdin } = sandbox.child;
        if (effect) {
          // What follows it waits too, and so keeps its order.
          stdin.cork();
          void sandbox.online.then(() => stdin.uncork());
        }
        stdin.write(Buffer.concat([data, Buffer.of(LF)]));
        // Codex sends nothing more until TCP has acknowledged this, which takes 40 ms unless a reply carries it.
        socket.pong();
      } catch (error) {
        refuse(messageOf(error));
      }
    });
  }
}

function join(sandbox: Launched, socket: WebSocket): Launched {
  const { stdout } = sandbox.child;
  const forward = (line: Buffer): void => {
    socket.send(line, { binary: false }, () => stdout.resume());
    if (socket.bufferedAmount > MAX_UNSENT_BYTES) stdout.pause();
  };
  onBoundedLines(stdout, forward, sandbox.kill);
  sandbox.child.once("close", () => socket.terminate());
  return sandbox;
}

function onBoundedLines(stream: Readable, onLine: (line: Buffer) => void, onTooLong: () => void): void {
  let parts: Buffer[] = [];
  let bytes = 0;
  stream.on("data", (chunk: Buffer) => {
    let start = 0;
    for (let end = chunk.indexOf(LF); end >= 0; start = end + 1, end = chunk.indexOf(LF, start)) {
      if (bytes + end > start) onLine(Buffer.concat([...parts, chunk.subarray(start, end)]));
      parts = [];
      bytes = 0;
    }
    parts.push(chunk.subarray(start));
    bytes += chunk.length - start;
    if (bytes <= MAX_LINE_BYTES) return;
    stream.destroy();
    onTooLong();
  });
}
