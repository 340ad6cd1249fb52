// biome-ignore-all lint/suspicious/noExplicitAny: tests read JSON freely
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { renameSync } from "node:fs";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { bundledCodex } from "../../src/codex/binary.ts";
import { eventually, type RunningGateway } from "../support/gateway.ts";
import type { ProxyRule } from "../support/proxy.ts";
import { Site, type SiteOptions } from "../support/site.ts";

export const TRANSPORTS = ["mcp", "command"] as const;

export const RULES = [
  { id: "no-touch", action: "deny", command: ["touch"], reason: "Hands off." },
  { id: "ask-mkdir", action: "ask", command: ["mkdir"], reason: "Folders need a person." },
];

const PROXY = fileURLToPath(new URL("../support/codex-proxy.mjs", import.meta.url));

/** A site behind the stdio proxy that several tests can share. The caller closes it. */
export async function openTappedSite({ config, ...options }: SiteOptions) {
  const site = await Site.open(options);
  site.configure({
    ...config,
    codex: { command: [process.execPath, PROXY, site.path("proxy"), bundledCodex(), "app-server"] },
  });
  setRules(site, []);
  return site;
}

export function setRules(site: Site, rules: ProxyRule[]) {
  site.write("proxy/rules.new", JSON.stringify(rules));
  renameSync(site.path("proxy/rules.new"), site.path("proxy/rules.json"));
}

export function jsonLines(site: Site, file: string): any[] {
  return site.has(file)
    ? site
        .read(file)
        .split("\n")
        .slice(0, -1)
        .map((line) => JSON.parse(line))
    : [];
}

export function pendingApproval(gateway: RunningGateway, session: string) {
  return eventually(async () => (await gateway.list("/v1/approvals")).find((each) => each.session === session));
}

export async function relaysOf(gateway: RunningGateway, session: string) {
  return (await gateway.list("/v1/relays")).filter((relay) => relay.session === session);
}

/** The PreToolUse hook of the thread that was started last, called as Codex would call it for the latest turn. */
export function lastHook(site: Site) {
  const { config } = jsonLines(site, "proxy/gateway.jsonl").findLast(
    ({ params }) => params?.config?.["hooks.state"],
  ).params;
  const turnId = jsonLines(site, "proxy/codex.jsonl").findLast(({ method }) => method === "turn/started").params.turn
    .id;
  const [handler] = config["hooks.PreToolUse"][0].hooks;
  const server = config["mcp_servers.turnkeeper"];

  async function send(payload: object): Promise<{ stdout: string; exitCode: number }> {
    if (handler.type === "command") {
      const hook = spawn("bash", ["-c", handler.command], { env: site.env });
      hook.stdin.end(JSON.stringify(payload));
      const [stdout, [exitCode]] = await Promise.all([text(hook.stdout), once(hook, "exit")]);
      return { stdout, exitCode };
    }
    const call = { jsonrpc: "2.0", id: 1, method: "tools/call", params: { name: handler.tool, arguments: payload } };
    const response = await fetch(server.url, {
      method: "POST",
      headers: server.http_headers,
      body: JSON.stringify(call),
    });
    return { stdout: ((await response.json()) as any).result.content[0].text, exitCode: 0 };
  }

  const call = (command: string, fields: object = {}) =>
    send({
      hook_event_name: "PreToolUse",
      turn_id: turnId,
      cwd: site.path("workspace"),
      tool_name: "Bash",
      tool_input: { command },
      tool_use_id: randomUUID(),
      ...fields,
    });
  return { call, config, server };
}

export function denial(reason: string) {
  const hookSpecificOutput = {
    hookEventName: "PreToolUse",
    permissionDecision: "deny",
    permissionDecisionReason: reason,
  };
  return { stdout: JSON.stringify({ hookSpecificOutput }), exitCode: 0 };
}
