// Some facts about Codex can only be read from a thread. This one takes no turn, starts no tool and is not stored.
import { ignore } from "../base/async.ts";
import { withoutOperatorTools } from "./operator-config.ts";
import type { RpcClient } from "./rpc.ts";
import { projectTrust } from "./thread-config.ts";
import type { ModelTransport } from "./transport.ts";
import type { CodexConfig, Wire } from "./wire.ts";

export interface Probe {
  cwd: string;
  transport: ModelTransport;
  config?: CodexConfig;
}

export async function probeThread<T>(
  rpc: RpcClient,
  { cwd, transport: { modelProvider, providers }, config: own }: Probe,
  read: (thread: Wire.ThreadStartResponse["thread"]) => T | Promise<T>,
): Promise<T> {
  const config = {
    ...own,
    ...(await withoutOperatorTools(rpc)),
    projects: projectTrust(cwd, "untrusted"),
    model_providers: providers,
  };
  const { thread } = await rpc.request("thread/start", { cwd, ephemeral: true, modelProvider, config });
  try {
    return await read(thread);
  } finally {
    rpc.request("thread/unsubscribe", { threadId: thread.id }).catch(ignore);
  }
}
