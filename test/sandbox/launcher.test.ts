import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { WebSocket } from "ws";
import { deferred } from "../../src/base/async.ts";
import { resolveConfig } from "../../src/config/load.ts";
import { configSchema } from "../../src/config/schema.ts";
import { Bridge } from "../../src/sandbox/isolated/bridge.ts";
import { launch } from "../../src/sandbox/isolated/bubblewrap.ts";
import { createSessionFolders, sessionFolders } from "../../src/sandbox/isolated/layout.ts";
import { type RunLimits, runInSandbox } from "../../src/sandbox/isolated/run.ts";
import { sandboxSpec } from "../../src/sandbox/isolated/spec.ts";
import { waysOut } from "../../src/sandbox/isolated/way-out.ts";

const dir = mkdtempSync("/var/tmp/turnkeeper-test-");
afterAll(() => rmSync(dir, { recursive: true, force: true }));
const limits = { sandbox: { processes: 64, memoryBytes: 2 ** 28, tmpBytes: 2 ** 20 } };
const config = resolveConfig(configSchema.parse({ agents: { main: { sandbox: "isolated" } }, limits }), dir);
const agent = config.agents.get("main");
const folders = sessionFolders(config, agent, "s");
await createSessionFolders(folders);
const spec = sandboxSpec({ config, env: {} }, agent, "s");

async function run(script: string, options: Partial<RunLimits> = {}, using = spec) {
  const result = await runInSandbox(using, ["bash", "-c", script], { timeoutMs: 60_000, maxBytes: 1000, ...options });
  return { ...result, stdout: result.stdout.toString(), stderr: result.stderr.toString() };
}

describe("one command", () => {
  test("gives its output and exit code, and can be kept from writing", async () => {
    expect(await run("cat; echo no >&2; exit 3", { stdin: "in" })).toMatchObject({
      exitCode: 3,
      stdout: "in",
      stderr: "no\n",
    });
    expect((await run("echo > a || echo > ~/a", { readOnly: true })).stderr).toMatch(/Read-only.*Read-only/s);
  });

  test("is bounded in output and time, and can be aborted", async () => {
    expect(await run("yes", { maxBytes: 4 })).toMatchObject({ exitCode: null, stdout: "y\ny\n", truncated: true });
    expect(await run("seq 100000", { maxBytes: 7, overflow: "tail" })).toMatchObject({
      exitCode: 0,
      stdout: "100000\n",
    });
    expect(await run("sleep 600", { timeoutMs: 1 })).toMatchObject({ exitCode: null, timedOut: true });
    await expect(run("sleep 600", { signal: AbortSignal.timeout(50) })).rejects.toThrow(/timeout/);
  });

  test("gets no descriptor that the gateway inherited", async () => {
    const module = new URL("../../dist/sandbox/isolated/run.js", import.meta.url);
    const script = `const { runInSandbox } = await import("${module}");
      await runInSandbox(${JSON.stringify(spec)}, ["bash", "-c", "echo sandbox >&40"], { timeoutMs: 60000, maxBytes: 99 });
      (await import("node:fs")).writeSync(40, "gateway");`;
    const stdio = [...Array(40).fill("ignore"), "pipe"];
    const child = spawn(process.execPath, ["--input-type=module", "-e", script], { stdio });
    expect(String(await once(child.stdio[40], "data"))).toBe("gateway");
    await once(child, "exit");
  });

  test("a part of a writable mount is not mounted through a link", async () => {
    mkdirSync(join(dir, "outside"));
    writeFileSync(join(dir, "outside/file"), "secret");
    symlinkSync(join(dir, "outside"), join(folders.workspace, "link"));
    const part = { source: join(folders.workspace, "link/file"), target: "/workspace/link/file", writable: false };
    await expect(run("true", {}, { ...spec, mounts: [...spec.mounts, part] })).rejects.toThrow(/through a link/);
  });
});

describe("limits", () => {
  test("temporary space runs out", async () => {
    const { stderr } = await run("for d in /tmp /dev/shm /dev /run; do head -c 2M /dev/zero > $d/f; done");
    expect(stderr).toMatch(/No space.*No space.*Read-only.*Read-only/s);
  });

  test("processes are refused, or under root the sandbox is stopped", async () => {
    const { stderr } = await run("exec dash -c 'for i in $(seq 100); do sleep 600 & done; wait'");
    expect(stderr).toMatch(process.getuid() === 0 ? /over its limit on processes/ : /Cannot fork/);
  });

  test("one process is refused too much memory, and several that add up to it stop the sandbox", async () => {
    const hold = (mib: number) => `python3 -c 'import time; b = b"x" * (${mib} << 20); time.sleep(600)'`;
    expect((await run(hold(300))).stderr).toContain("MemoryError");
    expect((await run(`${hold(150)} & ${hold(150)}`)).stderr).toContain("over its limit on memory");
  });
});

describe("the bridge", () => {
  async function connect(script: string, token?: (bridge: Bridge) => string, using = spec) {
    const started: string[] = [];
    const bridge = new Bridge((id) => ({
      start: () => started.push(id) && launch(using, ["bash", "-c", script]),
      objection: ({ type }) => (type === "input" ? "No typing." : undefined),
    }));
    onTestFinished(() => bridge.close());
    const authorization = `Bearer ${token?.(bridge) ?? bridge.tokenFor("a")}`;
    const socket = new WebSocket(await bridge.url, { headers: { authorization } });
    await once(socket, "open");
    const ask = async (message: object) => {
      socket.send(JSON.stringify(message));
      return JSON.parse(String((await once(socket, "message"))[0]));
    };
    return { socket, ask, started };
  }

  test("a token opens its own sandbox and no other", async () => {
    await expect(connect("cat", (bridge) => bridge.tokenFor("a").replace("a.", "b."))).rejects.toThrow("401");
    const { ask, started } = await connect("cat");
    expect(await ask({ id: 1, method: "initialize" })).toEqual({ id: 1, method: "initialize" });
    expect(await ask({ id: 2, method: "process/write" })).toMatchObject({ id: 2, error: { message: "No typing." } });
    expect(started).toEqual(["a"]);
  });

  test("a message that gets no answer is acknowledged at once, so that the next one is not held up", async () => {
    const { socket } = await connect("cat > /dev/null");
    let pongs = 0;
    socket.on("pong", () => pongs++);
    socket.send(JSON.stringify({ method: "initialized" }));
    await expect.poll(() => pongs).toBe(1);
  });

  test("a sandbox answers while its way out is being opened, and is given no command until it is", async () => {
    const opened = deferred();
    const network = { mounts: [], env: {}, ports: [], wrap: (argv: string[]) => argv, attach: () => opened.promise };
    const script = `while read -r line; do echo "{\\"open\\": $([ -e open ] && echo true || echo false)}"; done`;
    const { socket, ask } = await connect(script, undefined, { ...spec, network });
    expect(await ask({ method: "initialize" })).toEqual({ open: false });
    const started = ask({ method: "process/start" });
    await once(socket, "pong");
    // Another sandbox's whole life is time enough for this one to have answered, had it been asked.
    await run("true");
    writeFileSync(join(folders.workspace, "open"), "");
    opened.resolve();
    expect(await started).toEqual({ open: true });
  });

  test("a way out that cannot be opened ends the sandbox, with the cause", async () => {
    const twice = {
      portsFor: () => [4000, 4000],
      proxyFor: () => ({ serve: (listener) => listener.close(), close() {} }),
    };
    const { child, online } = launch({ ...spec, network: waysOut(twice as never)("main", "s"), waitsForOrders: true }, [
      "cat",
    ]);
    expect(await text(child.stderr)).toContain("EADDRINUSE");
    await online;
    expect(child.exitCode).toBeGreaterThan(0);
  });

  test("Codex's wish to resume is answered, and starts nothing", async () => {
    const { ask, started } = await connect("cat");
    const answer = await ask({ id: 1, method: "initialize", params: { resumeSessionId: "old" } });
    expect([answer, started]).toEqual([{ id: 1, error: { code: -32600, message: "unknown session id" } }, []]);
  });

  test("a line without end closes the sandbox", async () => {
    const { socket } = await connect("cat /dev/zero");
    socket.send("{}");
    expect((await once(socket, "close"))[0]).toBe(1006);
  });
});
