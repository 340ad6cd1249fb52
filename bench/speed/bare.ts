// The yardstick: the least that a client of `codex app-server` can do. It stores nothing and decides nothing.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { type Deferred, deferred } from "../../src/base/async.ts";
import { onLines } from "../../src/base/lines.ts";
import { bundledCodex } from "../../src/codex/binary.ts";
import { expectAnswer, type Folder, type Prompt, type Subject } from "./lab.ts";

interface Message {
  id?: number;
  method?: string;
  error?: object;
  result?: { thread: { id: string } };
  params?: { threadId: string; turn: { items: { text?: string }[] }; run: { durationMs: number } };
}

export interface Bare extends Subject {
  /** How long each hook took, as Codex reports it. */
  hookTimes: number[];
}

export const PLAIN = { sandbox: "workspace-write" };

/** A sandbox that hides Codex's home, as the gateway's does. The plain one lets the shell read the login. */
export function hiding({ codexHome }: Folder): object {
  const profile = { extends: ":workspace", filesystem: { [codexHome]: "deny" } };
  return { permissions: "hiding", config: { "permissions.hiding": profile } };
}

export async function startBare({ workspace, codexHome, env }: Folder, threadSettings: object = PLAIN): Promise<Bare> {
  const codex = spawn(bundledCodex(), ["app-server"], {
    env: { ...env, CODEX_HOME: codexHome },
    stdio: ["pipe", "pipe", "ignore"],
  });
  const waiting = new Map<number | string | undefined, Deferred<Message>>();
  const threads = new Map<string, string>();
  const hookTimes: number[] = [];
  let lastId = 0;

  onLines(codex.stdout, (line) => {
    const message: Message = JSON.parse(line);
    if (message.method === "hook/completed" && message.params) hookTimes.push(message.params.run.durationMs);
    const key = message.method === "turn/completed" ? message.params?.threadId : message.id;
    if (message.error) waiting.get(key)?.reject(new Error(line));
    waiting.get(key)?.resolve(message);
    waiting.delete(key);
  });
  const next = (key: number | string): Promise<Message> => {
    const answer = deferred<Message>();
    waiting.set(key, answer);
    return answer.promise;
  };
  const request = (method: string, params: object): Promise<Message> => {
    codex.stdin.write(`${JSON.stringify({ id: ++lastId, method, params })}\n`);
    return next(lastId);
  };

  await request("initialize", { clientInfo: { name: "bare", version: "0" }, capabilities: { experimentalApi: true } });
  codex.stdin.write('{"method":"initialized"}\n');
  return {
    hookTimes,
    async turn(session: string, text: Prompt): Promise<void> {
      const settings = { cwd: workspace, approvalPolicy: "never", ...threadSettings };
      const threadId = threads.get(session) ?? (await request("thread/start", settings)).result?.thread.id ?? "";
      threads.set(session, threadId);
      const [{ params }] = await Promise.all([
        next(threadId),
        request("turn/start", { threadId, input: [{ type: "text", text }] }),
      ]);
      expectAnswer(params?.turn.items.at(-1)?.text, params);
    },
    async stop(): Promise<void> {
      codex.stdin.end();
      await once(codex, "exit");
    },
  };
}
