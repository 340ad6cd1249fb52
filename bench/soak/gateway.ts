// The built CLI, run as an operator runs it, through as many lives as the soak takes from it.
import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { fileURLToPath } from "node:url";
import { deferred, within } from "../../src/base/async.ts";
import { onLines } from "../../src/base/lines.ts";
import type { LogLine, Outage } from "./evidence.ts";
import { childrenOf, killNine } from "./processes.ts";
import type { Site } from "./site.ts";
import { PATIENCE_MS } from "./timing.ts";

// From .build/bench/soak/, where this runs.
const CLI = fileURLToPath(new URL("../../../dist/cli/main.js", import.meta.url));
const PROBE = new URL("probe.js", import.meta.url).href;

export interface Life {
  child: ChildProcess;
  url: string;
}

export class Gateway {
  readonly log: LogLine[] = [];
  readonly outages: Outage[] = [];
  /** Replaced before a kill, so that nobody calls a port that the gateway has left. */
  life: Promise<Life>;
  #codexReady = deferred();
  #lastKill: Promise<unknown> = Promise.resolve();

  /** `fail` is told when the gateway exits by itself or does not come back. */
  constructor(
    private readonly site: Site,
    private readonly fail: (error: Error) => void,
  ) {
    this.life = this.#start();
  }

  async ready(): Promise<Life> {
    const [life] = (await within(PATIENCE_MS, Promise.all([this.life, this.#codexReady.promise]))) ?? [];
    if (!life) throw new Error("The gateway did not get ready.");
    return life;
  }

  /** Settles once the gateway is ready again. Kills take turns, so that each has something to kill. */
  kill(of: Outage["of"]): Promise<void> {
    const killed = this.#lastKill.then(async () => {
      const { child } = await this.ready();
      const outage = { of, from: Date.now(), to: Number.POSITIVE_INFINITY };
      this.outages.push(outage);
      this.#codexReady = deferred();
      if (of === "gateway") this.life = end(child, "SIGKILL").then(() => this.#start());
      else for (const codex of childrenOf(child.pid ?? -1).flatMap(childrenOf)) killNine(codex);
      await this.ready();
      outage.to = Date.now();
    });
    this.#lastKill = killed;
    return killed;
  }

  /** Gives the exit code, or nothing if the gateway does not drain. */
  async stop(): Promise<number | null | undefined> {
    return within(PATIENCE_MS, end((await this.life).child, "SIGTERM"));
  }

  #start(): Promise<Life> {
    const { folder, env } = this.site;
    const args = ["--expose-gc", "--import", PROBE, CLI, "serve", "--config", this.site.path("turnkeeper.yaml")];
    const child = spawn(process.execPath, args, { cwd: folder, env, stdio: ["ignore", "pipe", "pipe", "ipc"] });
    const listening = deferred<Life>();
    onLines(child.stderr as Readable, (msg) => this.log.push({ level: "stderr", msg }));
    onLines(child.stdout as Readable, (text) => {
      const line = JSON.parse(text);
      this.log.push(line);
      if (line.msg === "listening") listening.resolve({ child, url: line.url });
      if (line.msg === "codex.ready") this.#codexReady.resolve();
    });
    child.once("close", (code, signal) => {
      const last = this.log.slice(-20).map((line) => JSON.stringify(line));
      if (!child.killed) this.fail(new Error(`The gateway exited (${signal ?? code}).\n${last.join("\n")}`));
    });
    return listening.promise;
  }
}

async function end(child: ChildProcess, signal: NodeJS.Signals): Promise<number | null> {
  child.kill(signal);
  const [code] = await once(child, "exit");
  return code;
}
