// A site is one installation in a scratch folder: a config, a workspace, a scripted model, and the real CLI on them.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { stringify } from "yaml";
import type { ModelRequest } from "../../src/scripted-model/request.ts";
import type { Script } from "../../src/scripted-model/server.ts";
import { type ScriptedModel, startScriptedModel } from "../../src/scripted-model/server.ts";
import { type Step, say } from "../../src/scripted-model/steps.ts";
import { RunningGateway } from "./gateway.ts";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
export const TOKEN = "test-admin-token";
export const CODEX_CONFIG = ".turnkeeper/codex/config.toml";

export interface SiteOptions {
  /** Top-level keys of turnkeeper.yaml. */
  config?: Record<string, unknown>;
  script?: Script;
  /** Files to write, relative to the site's folder. */
  files?: Record<string, string>;
  /** Lines for the scripted provider's table in Codex's config.toml, such as `stream_max_retries = 1`. */
  provider?: string;
  /** Top-level lines for Codex's config.toml, such as `features.token_budget = true`. Use dotted keys for tables. */
  codexConfig?: string;
  /** Names no model, so that Codex picks its default one, which calls tools only in code mode. */
  defaultModel?: boolean;
}

/** A script that calls these tools, and answers once they have returned. */
export function toolsThenAnswer(...steps: Step[]): Script {
  return ({ toolOutputs }) => (toolOutputs.length === 0 ? steps : [say("Done.")]);
}

/** The texts of the user and assistant messages in a request, without the context that Codex adds. */
export function conversationOf({ messages }: ModelRequest) {
  return messages
    .filter(({ role, text }) => role !== "developer" && !/^(<environment_context>|# AGENTS.md)/.test(text))
    .map(({ text }) => text);
}

export class Site {
  // Not under /tmp, which the sandbox leaves writable and in which Codex will not keep its helpers.
  readonly dir = mkdtempSync("/var/tmp/turnkeeper-test-");
  readonly configFile = this.path("turnkeeper.yaml");
  /** Every request that the model has received. */
  readonly requests: ModelRequest[] = [];
  script: Script = () => [say(`Answer ${this.requests.length}.`)];
  model!: ScriptedModel;
  /** Added to the environment of every command. */
  readonly extraEnv: NodeJS.ProcessEnv = {};
  /** The user and group of every command, for a test that runs as root. */
  runAs: number | undefined;
  readonly #gateways: RunningGateway[] = [];

  /** The site is removed when the test ends. */
  static async create(options: SiteOptions = {}): Promise<Site> {
    const site = await Site.open(options);
    onTestFinished(() => site.close());
    return site;
  }

  /** For a site that several tests share. The caller closes it. */
  static async open(options: SiteOptions = {}): Promise<Site> {
    const { config = {}, script, files = {}, provider = "", codexConfig = "", defaultModel = false } = options;
    const site = new Site();
    if (script) site.script = script;
    site.model = await startScriptedModel((request) => {
      site.requests.push(request);
      return site.script(request);
    });
    mkdirSync(site.path("workspace"));
    mkdirSync(site.path("home"));
    const scripted = defaultModel ? site.model.codexConfig.replace(/^model = .*\n/m, "") : site.model.codexConfig;
    site.write(CODEX_CONFIG, `${codexConfig}\n${scripted}${provider}\n`);
    site.configure(config);
    for (const [name, content] of Object.entries(files)) site.write(name, content);
    return site;
  }

  get lastRequest(): ModelRequest {
    const request = this.requests.at(-1);
    if (!request) throw new Error("The model has had no request.");
    return request;
  }

  /** None of the machine's own settings, and an empty home, so that no shell profile runs. */
  get env(): NodeJS.ProcessEnv {
    return {
      PATH: process.env.PATH,
      HOME: this.path("home"),
      TURNKEEPER_TOKEN: TOKEN,
      ...this.model.codexEnv,
      ...this.extraEnv,
    };
  }

  path(name: string) {
    return join(this.dir, name);
  }

  write(name: string, content: string) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), content);
  }

  read(name: string) {
    return readFileSync(this.path(name), "utf8");
  }

  has(name: string) {
    return existsSync(this.path(name));
  }

  /** The names of the files in which Codex keeps its threads, or one of them. */
  threadFiles(threadId = "") {
    const folder = ".turnkeeper/codex/sessions";
    const names = readdirSync(this.path(folder), { recursive: true, encoding: "utf8" });
    return names.filter((name) => name.endsWith(".jsonl") && name.includes(threadId)).map((name) => join(folder, name));
  }

  configure(config: Record<string, unknown>) {
    writeFileSync(this.configFile, stringify({ listen: { port: 0 }, ...config }));
  }

  /** Starts `turnkeeper serve`, and waits until it is ready unless told otherwise. */
  async serve({ env = {}, ready = true }: { env?: NodeJS.ProcessEnv; ready?: boolean } = {}) {
    const gateway = new RunningGateway(this.spawn(["serve"], env), TOKEN);
    this.#gateways.push(gateway);
    await gateway.listening();
    if (ready) await gateway.ready();
    return gateway;
  }

  spawn(args: string[], env: NodeJS.ProcessEnv = {}) {
    const options = { cwd: this.dir, env: { ...this.env, ...env }, uid: this.runAs, gid: this.runAs };
    return spawn(process.execPath, [CLI, ...args, "--config", this.configFile], options);
  }

  /** Runs a command to its end. */
  async cli(args: string[], { env = {}, input = "" }: { env?: NodeJS.ProcessEnv; input?: string } = {}) {
    const child = this.spawn(args, env);
    child.stdin.on("error", () => {}).end(input);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "exit")]);
    return { stdout, stderr, code };
  }

  async close() {
    await Promise.all(this.#gateways.map((gateway) => gateway.dispose()));
    await this.model.close();
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 10 });
  }
}

/** A site with its gateway running. */
export async function serveSite(options: SiteOptions & { env?: NodeJS.ProcessEnv } = {}) {
  const site = await Site.create(options);
  return { site, gateway: await site.serve({ env: options.env }) };
}
