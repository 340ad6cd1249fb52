// `turnkeeper hooks relay`. Codex starts it for every callback, so it loads nothing of the gateway.
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { json } from "node:stream/consumers";
import { parseArgs } from "node:util";
import { unlessAborted } from "../base/async.ts";
import { codeOf, messageOf } from "../base/errors.ts";
import { renderHookAnswer } from "../codex/hook-wire.ts";
import { credentialFor } from "./credentials.ts";
import { failsClosed, type HookEvent, type HookOutput, type Invocation, isHookEvent, RELAY_NOT_FOUND } from "./hook.ts";

/** How a hook's process finds the listener. */
export interface BridgeFile {
  url: string;
  secret: string;
}

const DEFAULT_TIMEOUT_MS = 10_000;

/** Relays one callback. Whatever goes wrong, a tool is denied, and the other events get no answer. */
export async function relayCommand(args: string[], stdin: NodeJS.ReadableStream): Promise<HookOutput> {
  const text = { type: "string" } as const;
  const options = { bridge: text, "relay-id": text, event: text, timeout: text, provider: text, config: text };
  const { values } = parseArgs({ args, options, strict: false });
  const event: HookEvent = isHookEvent(values.event) ? values.event : "PreToolUse";
  const signal = AbortSignal.timeout(Math.ceil(Number(values.timeout)) || DEFAULT_TIMEOUT_MS);
  try {
    const rawPayload = await unlessAborted(signal, json(stdin));
    const bridge: BridgeFile = JSON.parse(readFileSync(String(values.bridge), "utf8"));
    return await invoke(bridge, { provider: "codex", relayId: String(values["relay-id"]), event, rawPayload }, signal);
  } catch (error) {
    const gone = codeOf(error) === "ENOENT" || codeOf(error) === "ECONNREFUSED";
    const cause = signal.aborted ? "the relay did not answer in time" : gone ? RELAY_NOT_FOUND : messageOf(error);
    const reason = `The call could not be decided: ${cause}.`;
    return {
      stdout: failsClosed(event) ? renderHookAnswer(event, { type: "deny", reason }) : "",
      stderr: reason,
      exitCode: 0,
    };
  }
}

async function invoke({ url, secret }: BridgeFile, params: Invocation, signal: AbortSignal): Promise<HookOutput> {
  const headers = {
    authorization: `Bearer ${credentialFor(secret, params.relayId)}`,
    "content-type": "application/json",
  };
  const call = request(`${url}/bridge/${params.relayId}`, { method: "POST", headers, signal, agent: false });
  call.end(JSON.stringify({ method: "nativeHook.invoke", params }));
  const [response] = (await once(call, "response")) as [IncomingMessage];
  if (response.statusCode === 401) throw new Error("the relay refused this hook's credential");
  const { result, error } = (await json(response)) as { result?: HookOutput; error?: string };
  if (!result) throw new Error(error);
  return result;
}
