import { randomBytes } from "node:crypto";
import type { Config } from "../config/schema.ts";
import type { GatewayEvent } from "../events.ts";
import type { TraceContext } from "../turn/turn.ts";
import type { Logger } from "./logs.ts";

export interface Tracing {
  /** Chooses the ids of a turn's root span, under the caller's if there is one. */
  startTrace(agent: string, traceparent: string | undefined): TraceContext;
  record(event: GatewayEvent): void;
  close(): Promise<void>;
}

export async function startTracing(_config: Config, _env: NodeJS.ProcessEnv, _log: Logger): Promise<Tracing> {
  return { startTrace: unexportedTrace, record: () => {}, close: async () => {} };
}

/** Logs and callers get a trace id even when no span is exported. */
function unexportedTrace(_agent: string, traceparent = ""): TraceContext {
  const [, traceId = randomBytes(16).toString("hex"), parentSpanId = null] =
    /^00-(?!0{32})([0-9a-f]{32})-(?!0{16})([0-9a-f]{16})-[0-9a-f]{2}$/.exec(traceparent) ?? [];
  return { traceId, spanId: randomBytes(8).toString("hex"), parentSpanId, sampled: false };
}
