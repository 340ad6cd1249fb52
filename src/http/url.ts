import { isIPv6 } from "node:net";
import type { Config } from "../config/schema.ts";

const LOOPBACK_OF: Record<string, string> = { "0.0.0.0": "127.0.0.1", "::": "::1" };

/** Where a client on the same machine finds a gateway that listens here. */
export function urlOf({ host, port }: Config["listen"]): string {
  const reachable = LOOPBACK_OF[host] ?? host;
  return `http://${isIPv6(reachable) ? `[${reachable}]` : reachable}:${port}`;
}
