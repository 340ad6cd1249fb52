import { once } from "node:events";
import { createServer, IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { ignore, within } from "../base/async.ts";
import { messageOf, SetupError } from "../base/errors.ts";
import { createFolders } from "../config/folders.ts";
import type { Config } from "../config/schema.ts";
import { LINK_PATH } from "../model/link.ts";
import { type Gateway, type GatewayOptions, startGateway } from "../service/gateway.ts";
import type { Handlers } from "./handlers.ts";
import { KnownTokens } from "./tokens.ts";
import { urlOf } from "./url.ts";

export interface Server {
  gateway: Gateway;
  url: string;
  /** Drains the gateway, lets the last answers leave, and frees everything. A second call stops running turns at once. */
  stop(): Promise<void>;
  /** The gateway's own check, which stops the server before it throws. */
  requireNamespaces(): Promise<void>;
}

// Longer than a proxy keeps an idle connection, so that it never reuses one that is closing.
const KEEP_ALIVE_MS = 75_000;
const LAST_ANSWERS_MS = 1000;

/** Node hands over every request that offers an upgrade, as some clients do for HTTP/2. Only the link takes one. */
class LinkAwareMessage extends IncomingMessage {
  declare offersUpgrade: boolean;

  get upgrade(): boolean {
    return this.offersUpgrade && this.url?.split("?")[0] === LINK_PATH;
  }

  set upgrade(offered: boolean) {
    this.offersUpgrade = offered;
  }
}

export async function startServer(config: Config, options: GatewayOptions): Promise<Server> {
  // The port comes first: a gateway that cannot be reached must not take up the queue.
  // An import may take any time to arrive, so only the headers have a deadline.
  const http = createServer({
    IncomingMessage: LinkAwareMessage,
    keepAliveTimeout: KEEP_ALIVE_MS,
    requestTimeout: 0,
    headersTimeout: 60_000,
  });
  const { host, port } = config.listen;
  await once(http.listen(port, host), "listening").catch((error) => {
    throw new SetupError(`Cannot listen on ${host}:${port}. Is another gateway running? ${messageOf(error)}`);
  });
  const start = async (): Promise<{ gateway: Gateway } & Handlers> => {
    createFolders(config);
    const tokens = new KnownTokens(config, options.env);
    const gateway = await startGateway(config, options);
    gateway.reloads.add((next) => tokens.prepare(next));
    // Loaded now, while Codex starts.
    const { createHandlers } = await import("./handlers.ts");
    return { gateway, ...createHandlers(gateway, tokens) };
  };
  const starting = start();
  http.on("request", (request, response) => {
    starting.then(
      ({ onRequest }) => onRequest(request, response),
      () => response.destroy(),
    );
  });
  http.on("upgrade", (request, socket, head) => {
    socket.on("error", ignore);
    starting.then(
      ({ onUpgrade }) => onUpgrade(request, socket, head),
      () => socket.destroy(),
    );
  });
  const { gateway } = await starting.catch((error) => {
    http.close().closeAllConnections();
    throw error;
  });

  const finish = async (): Promise<void> => {
    // Waiters were told just now, and have yet to write their answers.
    await new Promise(setImmediate);
    const closed = once(http.close(), "close");
    const sweep = setInterval(() => http.closeIdleConnections(), 20);
    await within(LAST_ANSWERS_MS, closed);
    clearInterval(sweep);
    http.closeAllConnections();
    await gateway.close();
  };
  let stopped: Promise<void> | undefined;
  const stop = (): Promise<void> => {
    const drained = gateway.drain();
    stopped ??= drained.then(finish);
    return stopped;
  };
  return {
    gateway,
    url: urlOf({ host, port: (http.address() as AddressInfo).port }),
    stop,
    requireNamespaces: () => gateway.requireNamespaces().catch((error) => stop().then(() => Promise.reject(error))),
  };
}
