import { setTimeout as sleep } from "node:timers/promises";
import { messageOf, SetupError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";
import { findAdminToken, tokenFile } from "../http/tokens.ts";
import { urlOf } from "../http/url.ts";
import type { Turn } from "../turn/turn.ts";

interface Request {
  message: string;
  session: string;
  agent?: string;
}

const MAX_POLL_MS = 500;

/** Runs a turn through a gateway. It polls, because no HTTP client waits as long as a turn may take. */
export async function runRemotely(config: Config, request: Request, interrupt: AbortSignal): Promise<Turn> {
  const { env } = process;
  const url = env.TURNKEEPER_URL?.replace(/\/+$/, "") || urlOf(config.listen);
  const token = env.TURNKEEPER_RUN_TOKEN?.trim() || findAdminToken(config.dataDir, env);
  const hint = "Start one with `turnkeeper serve`, or add --local.";
  if (!token)
    throw new SetupError(`No gateway has made ${tokenFile(config.dataDir)}, and TURNKEEPER_TOKEN is not set. ${hint}`);

  const call = async (method: string, path: string, body?: object): Promise<Turn> => {
    const headers = { authorization: `Bearer ${token}`, prefer: "respond-async", traceparent: env.TRACEPARENT ?? "" };
    let answer: Turn & { error?: { message: string } };
    try {
      answer = (await (
        await fetch(url + path, { method, headers, body: JSON.stringify(body) })
      ).json()) as typeof answer;
    } catch (error) {
      throw new SetupError(`No gateway answers at ${url} (${messageOf((error as Error).cause ?? error)}). ${hint}`);
    }
    if (answer.error) throw new SetupError(answer.error.message);
    return answer;
  };

  const { session, message, agent } = request;
  let turn = await call("POST", `/v1/sessions/${encodeURIComponent(session)}/turns`, { message, agent });
  for (let wait = 20; turn.status !== "ended"; wait = Math.min(wait * 1.5, MAX_POLL_MS)) {
    await sleep(wait);
    turn = await (interrupt.aborted ? call("POST", `/v1/turns/${turn.id}/abort`) : call("GET", `/v1/turns/${turn.id}`));
  }
  return turn;
}
