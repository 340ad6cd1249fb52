// Opens a thread as each agent would, on the operator's own Codex.

import { type EventEmitter, on } from "node:events";
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ignore, unlessAborted, within } from "../base/async.ts";
import { Bus } from "../base/bus.ts";
import type { AppServer } from "../codex/app-server.ts";
import type { CodexEvent } from "../codex/events.ts";
import type { ThreadSpec } from "../codex/thread-config.ts";
import type { OpenThread } from "../codex/threads.ts";
import { shellEnv } from "../config/sandbox.ts";
import type { Agent, Config } from "../config/schema.ts";
import { AttachmentFolder } from "../files/attachment-folder.ts";
import { PolicySet } from "../policy/policy-set.ts";
import { Recorder } from "../record/recorder.ts";
import { RecordWriter } from "../record/writer.ts";
import { relayIdFor } from "../relay/credentials.ts";
import { startRelay } from "../relay/service.ts";
import { type Confinement, confine } from "../sandbox/confinement.ts";
import { briefing } from "../sandbox/isolated/briefing.ts";
import { createSessionFolders, sessionFolders, WORKSPACE } from "../sandbox/isolated/layout.ts";
import { Sandboxes } from "../sandbox/isolated/sandboxes.ts";
import { sandboxSpec } from "../sandbox/isolated/spec.ts";
import { openStore } from "../store/store.ts";
import { toolSpecs } from "../turn/tools.ts";
import { type Check, type Checkup, ensure, type Finding, runCheck } from "./check.ts";

const PROMPT = "This is a connection test. Use no tool, and reply with the word OK.";

/** `events` gives what `server` says, under the id of the thread. */
export async function* checkAgents(checkup: Checkup, server: AppServer, events: EventEmitter): AsyncGenerator<Check> {
  const { config } = checkup;
  const policy = { current: await PolicySet.load(config) };
  // The relay's files stay apart from a running gateway's. It is told of no turn, so it denies every tool.
  const scratch: Config = { ...config, dataDir: mkdtempSync(join(tmpdir(), "turnkeeper-relay-")), database: undefined };
  const store = await openStore(scratch);
  const parts = { config: scratch, policy, store, bus: new Bus(), emit: ignore };
  const relay = await startRelay({ ...parts, recorder: new Recorder(new RecordWriter(parts), 0) });
  const tools = toolSpecs(policy.current);
  const sandboxes = new Sandboxes({ ...config.codex, hasWork: () => false, objection: () => "This is a test." });
  const host = { config: { ...config, workspacesDir: scratch.dataDir }, env: checkup.env };
  // An isolated agent gets its mounts and variables, and empty folders in place of a session's.
  const isolate = async (agent: Agent): Promise<Pick<ThreadSpec, "hiddenPaths" | "readOnlyPaths" | "isolation">> => {
    await createSessionFolders(sessionFolders(host.config, agent, "doctor"));
    const { id, connect } = sandboxes.hold(agent.id, "doctor", { spec: sandboxSpec(host, agent, "doctor") });
    await connect(server);
    return { hiddenPaths: [], readOnlyPaths: [], isolation: { id, cwd: WORKSPACE, briefing: briefing(agent) } };
  };
  const onHost = async (agent: Agent): Promise<Confinement & Pick<ThreadSpec, "env">> => {
    const attachments = await new AttachmentFolder({ ...host, store }, "doctor").prepare(agent, []);
    const confinement = await confine(agent, config, policy.current, attachments);
    // An absent path would need a placeholder, which a running gateway could come to rely on just before it goes.
    const readOnlyPaths = confinement.readOnlyPaths.filter(existsSync);
    return { ...confinement, readOnlyPaths, env: shellEnv(agent, checkup.env) };
  };
  const prompted = new Set<string>();
  try {
    for (const agent of config.agents.values()) {
      let thread: OpenThread | undefined;
      try {
        yield runCheck(`agent:${agent.id}`, async () => {
          const hooks = relay.hooksFor(agent, relayIdFor(agent.id, "doctor"));
          const confinement = await (agent.sandbox === "isolated" ? isolate(agent) : onHost(agent));
          thread = await server.threads.open({ agent, tools, hooks, ...confinement }, null);
          return `A thread opens on ${thread.model}, with trusted hooks and the sandbox ${agent.sandbox}.`;
        });
        if (!thread || !checkup.prompt || prompted.has(thread.model)) continue;
        const { id, model } = thread;
        prompted.add(model);
        yield runCheck(`prompt:${model}`, () => examinePrompt(checkup, server, events, id));
      } finally {
        // Codex stores a thread only once it has had a turn.
        if (thread) await server.unload(thread.id);
      }
    }
  } finally {
    await sandboxes.close();
    await relay.close();
    await store.close();
    rmSync(scratch.dataDir, { recursive: true, force: true });
  }
}

async function examinePrompt(
  { config, interrupt }: Checkup,
  server: AppServer,
  events: EventEmitter,
  threadId: string,
): Promise<Finding> {
  const { progressIdleMs } = config.watchdog;
  const response = readResponse(on(events, threadId));
  response.catch(ignore);
  const turnId = await server.startTurn(threadId, PROMPT, "doctor");
  try {
    const finding = await unlessAborted(interrupt, unlessAborted(server.exit, within(progressIdleMs, response)));
    ensure(finding, `No answer came in ${progressIdleMs} ms. Check the provider, or raise watchdog.progressIdleMs.`);
    return finding;
  } finally {
    await server.interrupt(threadId, turnId);
    await server.threads.delete(threadId);
  }
}

async function readResponse(events: AsyncIterable<CodexEvent[]>): Promise<Finding> {
  for await (const [event] of events) {
    // A model that keeps trying denied tools would keep costing tokens.
    if (event?.type === "callReturned") return "The provider answered with a tool call, which was denied.";
    if (event?.type !== "turnEnded") continue;
    const { status, failure, messages } = event.report;
    ensure(status === "completed", failure?.advice ?? `The turn was ${status}.`);
    return messages.length > 0 ? "The provider answered." : { warning: "The provider's answer was empty." };
  }
  throw new Error("The turn did not end.");
}
