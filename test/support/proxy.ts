import { renameSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { bundledCodex } from "../../src/codex/binary.ts";
import { Site, type SiteOptions } from "./site.ts";

const PROXY = fileURLToPath(new URL("codex-proxy.mjs", import.meta.url));

/** The first rule whose `match`, a regular expression, is found in a line decides what happens to that line. */
export interface ProxyRule {
  /** `codex` if left out. `pulse` is Codex's stderr. */
  from?: "codex" | "gateway" | "pulse";
  match: string;
  drop?: boolean;
  delayMs?: number;
  /** A regular expression, and what takes its place. */
  replace?: [string, string];
  /** Answers the gateway's request with this error, and Codex never sees it. */
  refuse?: { code: number; message: string };
  /** kill -9, once the line has been passed on or dropped. */
  kill?: "gateway" | "codex";
}

/** Matches a request or notification by its method. */
export function method(name: string) {
  return `"method":"${name}"`;
}

/** A site whose real Codex stands behind a stdio proxy. */
export async function proxiedSite(rules: ProxyRule[] = [], options: SiteOptions = {}) {
  const site = await Site.create(options);
  const command = [process.execPath, PROXY, site.path("proxy"), bundledCodex(), "app-server"];
  const config = { ...options.config, codex: { ...(options.config?.codex as object), command } };
  site.configure(config);
  const proxy = {
    config,
    setRules(next: ProxyRule[]) {
      site.write("proxy/rules.new", JSON.stringify(next));
      renameSync(site.path("proxy/rules.new"), site.path("proxy/rules.json"));
    },
    /** The messages that one side has sent, whatever became of them. */
    messages(from: "codex" | "gateway", name?: string) {
      const lines = site.has(`proxy/${from}.jsonl`) ? site.read(`proxy/${from}.jsonl`).split("\n").slice(0, -1) : [];
      return lines.map((line) => JSON.parse(line)).filter((message) => name === undefined || message.method === name);
    },
  };
  proxy.setRules(rules);
  return { site, proxy };
}
