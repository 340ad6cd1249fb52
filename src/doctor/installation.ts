// Checks of the operator's own folders, store and sign-in. None takes the dataDir's lock or calls a model.
import { AppServer } from "../codex/app-server.ts";
import { checkSandbox } from "../codex/enforcement.ts";
import type { CodexEvent } from "../codex/events.ts";
import { handshake } from "../codex/handshake.ts";
import { checkLayout, createFolders, workspaceProblem } from "../config/folders.ts";
import type { Config } from "../config/schema.ts";
import { PolicySet } from "../policy/policy-set.ts";
import { openStore } from "../store/store.ts";
import { type Check, ensure, type Finding, runCheck } from "./check.ts";

export async function* checkInstallation(config: Config, env: NodeJS.ProcessEnv): AsyncGenerator<Check> {
  yield runCheck("config", async () => {
    checkLayout(config);
    createFolders(config);
    const problems = [...config.agents.values()].flatMap((agent) => workspaceProblem(agent) ?? []);
    ensure(problems.length === 0, problems.join(" "));
    await PolicySet.load(config);
    return "Every workspace is a folder that holds no policy, and the policy loads.";
  });
  yield runCheck("store", async () => {
    const store = await openStore(config);
    await store.audit.list({}, { limit: 1, order: "desc" }).finally(() => store.close());
    return `${config.database ? "PostgreSQL" : "SQLite"} opens, has the current schema and answers a query.`;
  });

  let server: AppServer | undefined;
  const signIn = await runCheck("sign-in", async () => {
    server = startCodex(config, env);
    const version = await handshake(server, { home: config.codex.home, apiKey: env.OPENAI_API_KEY, sandbox: false });
    return `Codex ${version} has the sign-in that its provider needs. No model was called to try it.`;
  });
  try {
    yield signIn;
    const codex = server;
    if (!codex || codex.exit.aborted) return;
    yield runCheck("sandbox", () => examineSandbox(config, codex));
    if (signIn.status === "pass") yield runCheck("provider-pulse", () => examineProvider(codex));
  } finally {
    await server?.process.stop();
  }
}

/** A Codex with no gateway behind it. */
export function startCodex(
  { codex }: Config,
  env: NodeJS.ProcessEnv,
  onEvent?: (event: CodexEvent) => void,
): AppServer {
  return new AppServer({ ...codex, env }, () => ({
    onEvent: (event) => onEvent?.(event),
    onToolRequest: async () => ({ text: "There are no tools.", success: false }),
  }));
}

async function examineSandbox({ agents, codex }: Config, server: AppServer): Promise<Finding> {
  const unconfined = [...agents.values()].filter(({ sandbox }) => sandbox === "danger-full-access").map(({ id }) => id);
  if (unconfined.length < agents.size) await checkSandbox(server, codex.home);
  if (unconfined.length === 0) return "Codex's sandbox starts.";
  return {
    warning: `These agents have no sandbox, and can read dataDir and change memory files: ${unconfined.join(", ")}.`,
  };
}

async function examineProvider(server: AppServer): Promise<Finding> {
  const { pulse, reason } = server.threads.transport;
  return pulse ? reason : { warning: reason };
}
