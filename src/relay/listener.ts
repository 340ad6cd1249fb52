import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { rmSync, writeFileSync } from "node:fs";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { reportFault } from "../base/errors.ts";
import { builtFile } from "../base/package.ts";
import type { HookRoute } from "../codex/thread-config.ts";
import type { Emit } from "../model/events.ts";
import { type HookOutput, type Invocation, isHookEvent, type Transport } from "../model/hook.ts";
import { readBody } from "./body.ts";
import type { BridgeFile } from "./command.ts";
import { credentialFor, isCredentialFor } from "./credentials.ts";
import type { Callbacks } from "./dispatcher.ts";
import { answerMcp, type McpMessage, toolResult } from "./mcp.ts";

export interface ListenerOptions {
  dispatcher: Callbacks;
  transport: Transport;
  dataDir: string;
  emit: Emit;
}

const CLI = fileURLToPath(builtFile("cli/main.js"));

/** The loopback server that Codex's hooks call: MCP at /mcp/ID, and `nativeHook.invoke` at /bridge/ID. */
export class RelayListener {
  readonly #server: Server;
  readonly #secret = randomBytes(32).toString("hex");
  readonly #bridgeFile: string;
  #url = "";

  constructor(private readonly options: ListenerOptions) {
    this.#bridgeFile = join(options.dataDir, "bridge.json");
    // Codex, not this server, closes idle connections: a call sent as one closes would fail its hook.
    this.#server = createServer({ noDelay: true, keepAliveTimeout: 0 }, (request, response) => {
      this.#handle(request, response).catch((error) => {
        reportFault(options.emit, "answering a hook")(error);
        response.destroy();
      });
    });
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.#url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
    if (this.options.transport !== "command") return;
    // A hook's command line shows in `ps`, so the secret goes in a file that the sandbox hides.
    const bridge: BridgeFile = { url: this.#url, secret: this.#secret };
    writeFileSync(this.#bridgeFile, JSON.stringify(bridge), { mode: 0o600 });
  }

  /** How a thread's hooks reach this relay. `deadlineMs` is how long a hook's process waits for the answer. */
  route(relayId: string, deadlineMs: number): HookRoute {
    if (this.options.transport === "mcp") {
      return { transport: "mcp", url: `${this.#url}/mcp/${relayId}`, credential: credentialFor(this.#secret, relayId) };
    }
    const flags = ["--bridge", this.#bridgeFile, "--relay-id", relayId, "--timeout", String(deadlineMs)];
    return {
      transport: "command",
      argv: (event) => [process.execPath, CLI, "hooks", "relay", ...flags, "--event", event],
    };
  }

  close(): void {
    rmSync(this.#bridgeFile, { force: true });
    this.#server.close().closeAllConnections();
  }

  async #handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const { dispatcher, emit } = this.options;
    const [, route, relayId] = /^\/(mcp|bridge)\/(\w+)$/.exec(request.url ?? "") ?? [];
    if (!relayId) return send(response, 404);
    if (request.method !== "POST") return send(response, 405);
    const transport = route === "mcp" ? "mcp" : "command";
    if (!isCredentialFor(this.#secret, relayId, request.headers.authorization)) {
      emit({ type: "relay.unauthorized", transport });
      return send(response, 401);
    }
    const body = await readBody(request);
    if ("problem" in body) {
      const result = await dispatcher.reject(relayId, body.event, transport, body.problem);
      if (route === "bridge") return send(response, 200, { result });
      // An HTTP error fails the hook, which also blocks the tool, but the model is not told why.
      if (body.id === undefined) return send(response, 400, { error: result.stderr });
      return send(response, 200, toolResult(body.id, result));
    }

    const hangUp = new AbortController();
    response.once("close", () => response.writableEnded || hangUp.abort());
    if (route === "bridge") return send(response, 200, await this.#answerBridge(relayId, body.message, hangUp.signal));
    const answer = await answerMcp(dispatcher, relayId, body.message as McpMessage, hangUp.signal);
    send(response, answer ? 200 : 202, answer);
  }

  async #answerBridge(
    relayId: string,
    { method, params }: { method?: string; params?: Partial<Invocation> },
    hangUp: AbortSignal,
  ): Promise<{ result: HookOutput } | { error: string }> {
    const { provider, event, rawPayload } = params ?? {};
    if (method !== "nativeHook.invoke" || provider !== "codex" || params?.relayId !== relayId || !isHookEvent(event)) {
      return { error: "expected nativeHook.invoke with provider codex, this relay's id and a hook event" };
    }
    return {
      result: await this.options.dispatcher.invoke({ provider, relayId, event, rawPayload }, "command", hangUp),
    };
  }
}

function send(response: ServerResponse, status: number, body?: object): void {
  response.statusCode = status;
  if (body) response.setHeader("content-type", "application/json");
  response.end(body && JSON.stringify(body));
}
