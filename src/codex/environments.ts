// Codex calls a place where commands run an environment. A thread that names none is given the default one and, with
// it, every other: each session's sandbox. `thread/resume` cannot name one, so where agents are isolated, Codex must
// have no default. Only a file in its home can say that and keep the host for the other agents and for MCP servers.
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { SetupError } from "../base/errors.ts";
import { probeThread } from "./probe-thread.ts";
import type { RpcClient } from "./rpc.ts";
import type { ModelTransport } from "./transport.ts";

const FILE = "environments.toml";
const NO_DEFAULT = `# Turnkeeper writes this for the moment in which its Codex starts. It is safe to delete.
include_local = true
default = "none"
`;

/** Called before Codex starts. A file of the operator's own is left alone. */
export function writeEnvironments(home: string): void {
  if (!existsSync(join(home, FILE))) writeFileSync(join(home, FILE), NO_DEFAULT);
}

/** Codex reads the file once. It does not stay, since the operator's own `codex` may share this home. */
export function removeEnvironments(home: string): void {
  try {
    if (readFileSync(join(home, FILE), "utf8") === NO_DEFAULT) rmSync(join(home, FILE));
  } catch {
    // There is none.
  }
}

export async function requireNoDefault(rpc: RpcClient, home: string, transport: ModelTransport): Promise<void> {
  const environments = await probeThread(rpc, { cwd: home, transport }, (thread) => thread.environments);
  if (environments?.length === 0) return;
  throw new SetupError(
    "Codex has a default environment, so a resumed thread would be given the host and every session's sandbox. " +
      `Remove ${join(home, FILE)}, or put default = "none" in it.`,
  );
}
