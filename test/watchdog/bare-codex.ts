// Real Codex with no gateway, on the scripted model.
// biome-ignore-all lint/suspicious/noExplicitAny: tests read JSON freely
import { spawn } from "node:child_process";
import { once } from "node:events";
import { onLines } from "../../src/base/lines.ts";
import { bundledCodex } from "../../src/codex/binary.ts";
import { PULSE_ENV } from "../../src/codex/pulse.ts";
import { RpcClient } from "../../src/codex/rpc.ts";
import { eventually } from "../support/gateway.ts";
import type { Site } from "../support/site.ts";

/** A notification, or with the method `log` the fields of a line on stderr. */
export interface Heard {
  at: number;
  method: string;
  params: any;
}

export async function bareCodex(site: Site, env: NodeJS.ProcessEnv = {}) {
  const options = { env: { ...site.env, ...PULSE_ENV, ...env, CODEX_HOME: site.path(".turnkeeper/codex") } };
  const child = spawn(bundledCodex(), ["app-server"], options);
  const exited = once(child, "exit");
  const heard: Heard[] = [];
  const hear = (method: string, params: unknown) => void heard.push({ at: Date.now(), method, params });
  const rpc = new RpcClient({
    timeoutMs: 30_000,
    write: (line) => child.stdin.write(`${line}\n`),
    onNotification: hear,
    onRequest: () => Promise.reject(new Error("Not expected.")),
    onNoise: () => {},
    onUnresponsive: () => {},
  });
  onLines(child.stdout, (line) => rpc.receive(line));
  onLines(child.stderr, (line) => line.startsWith("{") && hear("log", JSON.parse(line).fields));
  const request = (method: string, params: object): Promise<any> => rpc.request(method as never, params);
  await request("initialize", {
    clientInfo: { name: "turnkeeper", version: "0" },
    capabilities: { experimentalApi: true },
  });
  rpc.notify("initialized");

  const settings = { cwd: site.path("workspace"), approvalPolicy: "never", sandbox: "danger-full-access" };
  const thread = (threadId: string) => {
    const own = () => heard.filter(({ params }) => (params.threadId ?? params["conversation.id"]) === threadId);
    const all = (method: string) => own().flatMap((one) => (one.method === method ? [one.params] : []));
    const start = async (text = "Go"): Promise<string> =>
      (await request("turn/start", { threadId, input: [{ type: "text", text }], clientUserMessageId: "input" })).turn
        .id;
    const ended = (id: string) => eventually(() => all("turn/completed").find(({ turn }) => turn.id === id)?.turn);
    return {
      threadId,
      own,
      all,
      start,
      ended,
      run: async (text?: string) => ended(await start(text)),
      beats: () =>
        all("log").flatMap((fields) => (fields["event.name"] === "codex.sse_event" ? [fields["event.kind"]] : [])),
      account: async () => (await request("thread/turns/list", { threadId, limit: 1, itemsView: "full" })).data[0],
    };
  };
  return {
    request,
    thread: async (params: object = {}) =>
      thread((await request("thread/start", { ...settings, experimentalRawEvents: true, ...params })).thread.id),
    resume: async (threadId: string) => thread((await request("thread/resume", { ...settings, threadId })).thread.id),
    async stop() {
      child.stdin.end();
      await exited;
    },
  };
}

export type BareCodex = Awaited<ReturnType<typeof bareCodex>>;
