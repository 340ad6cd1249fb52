import { spawn } from "node:child_process";
import { once } from "node:events";
import { eventually } from "../support/gateway.ts";
import { listen } from "./receiver.ts";

/** Loopback addresses, as HOST:PORT, that were free a moment ago. */
export async function freeAddresses(count: number) {
  const servers = await Promise.all(Array.from({ length: count }, () => listen(() => {})));
  for (const server of servers) server.close();
  return servers.map(({ port }) => `127.0.0.1:${port}`);
}

/** Starts a server program and waits until `readyUrl` answers. Gives the function that stops it. */
export async function startDaemon(program: string, args: string[], readyUrl: string, env: NodeJS.ProcessEnv = {}) {
  const child = spawn(program, args, { env, stdio: ["ignore", "ignore", "pipe"] });
  const exited = once(child, "exit");
  let output = "";
  child.stderr.on("data", (chunk) => {
    output += chunk;
  });
  const stop = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  await eventually(async () => (await fetch(readyUrl)).ok).catch(async (cause) => {
    await stop();
    throw new Error(`${program} did not start:\n${output}`, { cause });
  });
  return stop;
}
