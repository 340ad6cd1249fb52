import { SetupError } from "../base/errors.ts";
import { VERSION } from "../base/version.ts";
import type { AppServer } from "./app-server.ts";
import { checkEnforcement } from "./enforcement.ts";
import { readTransport } from "./transport.ts";

export interface Requirements {
  home: string;
  apiKey: string | undefined;
  /** Whether any agent runs in the sandbox. */
  sandbox: boolean;
}

/** Brings a new process to where it can take turns, or throws the reason. Gives Codex's version. */
export async function handshake(server: AppServer, requirements: Requirements): Promise<string> {
  const { userAgent } = await server.rpc.request("initialize", {
    clientInfo: { name: "turnkeeper", version: VERSION },
    capabilities: { experimentalApi: true },
  });
  server.rpc.notify("initialized");
  const version = /\/(\d+\.\d+\.\d+)/.exec(userAgent)?.[1] ?? "unknown";
  [server.threads.transport] = await Promise.all([
    readTransport(server.rpc, version),
    checkEnforcement(server, version, requirements),
    signIn(server, requirements),
  ]);
  return version;
}

async function signIn({ rpc }: AppServer, { home, apiKey }: Requirements): Promise<void> {
  const { requiresOpenaiAuth, account } = await rpc.request("account/read", {});
  if (!requiresOpenaiAuth) return;
  // Codex does not read the variable itself. A stored key gives way to it, so that keys can be rotated.
  if (apiKey && (!account || account.type === "apiKey")) {
    await rpc.request("account/login/start", { type: "apiKey", apiKey });
  } else if (!account) {
    throw new SetupError(
      "Codex is not signed in. Set OPENAI_API_KEY, point codex.home at an existing login, " +
        `or name a provider in ${home}/config.toml.`,
    );
  }
}
