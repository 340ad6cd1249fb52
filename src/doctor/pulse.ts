import { deferred, within } from "../base/async.ts";
import { handshake } from "../codex/handshake.ts";
import { startCodex } from "./bare-codex.ts";
import { ensure, type Finding } from "./check.ts";
import type { Lab } from "./lab.ts";

const TURN_MS = 60_000;
// The pulse comes on stderr, which can lag behind the turn's ending on stdout.
const LAG_MS = 2000;

/** Whether this Codex reports the events of the model's stream, as the watchdog needs it to. */
export async function examinePulse({ config, env }: Lab): Promise<Finding> {
  const pulse = deferred<true>();
  const ended = deferred<true>();
  const server = startCodex({ ...config.codex, isolates: false, env }, (event) => {
    if (event.type === "pulse" && event.beat === "delta") pulse.resolve(true);
    if (event.type === "turnEnded") ended.resolve(true);
  });
  try {
    await handshake(server, { home: config.codex.home, apiKey: undefined, sandbox: false });
    const threadId = await server.threads.startScratch(config.defaultWorkspace);
    await server.startTurn(threadId, "This is a self-test. Do nothing.", "pulse");
    ensure(await within(TURN_MS, ended.promise), "A turn with the scripted model did not end.");
    if (await within(LAG_MS, pulse.promise)) return "This Codex reports each event of the model's stream.";
    return {
      warning: "No pulse came from this Codex, so the watchdog has only its timers. Does codex.command pass on stderr?",
    };
  } finally {
    await server.process.stop();
  }
}
