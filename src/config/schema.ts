import { z } from "zod";
import { firewallSchema } from "../policy/firewall/config.ts";
import { memoryGuardianSchema } from "../policy/memory-guardian/config.ts";

const count = z.int().positive();
// Node fires a longer timer at once.
const milliseconds = count.max(2 ** 31 - 1);
const seconds = z.number().positive().max(604_800);
const days = z.number().positive().max(36_500);
const text = z.string().min(1);
const httpUrl = z.url({ protocol: /^https?$/ });

/** A group of keys, all optional. A heading with nothing under it is YAML's null, and means the defaults too. */
function section<T extends z.ZodType>(schema: T): z.ZodType<z.output<T>> {
  return z.preprocess((value) => value ?? {}, z.optional(schema)).prefault({}) as z.ZodType<z.output<T>>;
}

const agentSchema = z.strictObject({
  workspace: text.optional(),
  model: text.optional(),
  sandbox: z.enum(["read-only", "workspace-write", "danger-full-access"]).default("workspace-write"),
  network: z.boolean().default(false),
  escalation: z.enum(["never", "ask"]).default("never"),
  instructions: z.string().optional(),
});

const policySchema = z.strictObject({
  firewall: section(firewallSchema),
  memoryGuardian: section(memoryGuardianSchema),
  approvals: section(z.strictObject({ timeoutSec: seconds.default(120) })),
});

export const configSchema = z.strictObject({
  listen: section(z.strictObject({ host: text.default("127.0.0.1"), port: z.int().min(0).max(65_535).default(8787) })),
  dataDir: text.default(".turnkeeper"),
  database: z
    .string()
    .regex(/^postgres(ql)?:\/\//, "expected a postgres:// URL; leave the key out for SQLite")
    .optional(),
  codex: section(
    z.strictObject({
      command: z.array(text).min(1).optional(),
      home: text.optional(),
      requestTimeoutMs: milliseconds.default(30_000),
      idleUnloadMs: milliseconds.default(600_000),
      maxLoadedThreads: count.default(500),
    }),
  ),
  agents: z
    .record(z.string().regex(/^[\w.-]{1,64}$/, "an agent's id is 1 to 64 of A-Z a-z 0-9 _ . -"), section(agentSchema))
    .refine((agents) => Object.keys(agents).length > 0, "name at least one agent")
    .prefault({ main: {} }),
  relay: section(
    z.strictObject({
      transport: z.enum(["mcp", "command"]).default("mcp"),
      hookTimeoutSec: seconds.default(10),
      ttlMs: milliseconds.default(1_800_000),
      subagentMaxMs: milliseconds.default(3_600_000),
    }),
  ),
  watchdog: section(
    z.strictObject({
      settleMs: milliseconds.default(2000),
      assistantIdleMs: milliseconds.default(10_000),
      progressIdleMs: milliseconds.default(360_000),
      terminalIdleMs: milliseconds.default(1_800_000),
      turnTimeoutMs: milliseconds.default(21_600_000),
    }),
  ),
  binding: section(
    z.strictObject({
      onStale: z.enum(["project", "rotate", "engine", "reject"]).default("project"),
      maxContextChars: count.default(100_000),
    }),
  ),
  policy: section(policySchema),
  plugins: z.array(text).default([]),
  limits: section(
    z.strictObject({
      concurrentTurns: count.default(64),
      queuedTurns: count.default(1000),
      queuedTurnsPerSession: count.default(100),
      bodyBytes: count.default(16 * 2 ** 20),
      importBytes: count.default(2 ** 30),
      streams: count.default(256),
      streamBufferBytes: count.default(4 * 2 ** 20),
    }),
  ),
  retention: section(
    z.strictObject({ eventsDays: days.default(7), auditDays: days.default(90), turnsDays: days.default(30) }),
  ),
  shutdown: section(z.strictObject({ drainMs: milliseconds.default(25_000) })),
  telemetry: section(
    z.strictObject({
      logLevel: z.enum(["debug", "info", "warn", "error", "silent"]).default("info"),
      captureContent: z.boolean().default(false),
      codexSpans: z.boolean().default(false),
    }),
  ),
  dashboard: section(z.strictObject({ jaegerUrl: httpUrl.optional() })),
  openai: section(
    z.strictObject({
      sessionHeader: z
        .string()
        .regex(/^[\w-]+$/, "expected a header's name")
        .optional(),
    }),
  ),
  delivery: section(
    z.strictObject({
      webhook: z
        .strictObject({
          url: httpUrl,
          secretEnv: text.default("TURNKEEPER_WEBHOOK_SECRET"),
          timeoutMs: milliseconds.default(15_000),
          retryBaseMs: milliseconds.default(1000),
          maxAttempts: count.default(20),
        })
        .optional(),
    }),
  ),
});

export type ConfigFile = z.output<typeof configSchema>;

export interface Agent extends z.output<typeof agentSchema> {
  id: string;
  workspace: string;
}

/** The configuration with its defaults filled in and every path absolute. */
export interface Config extends Omit<ConfigFile, "agents"> {
  /** The file that it came from, if any. */
  file: string | undefined;
  codex: ConfigFile["codex"] & { home: string };
  agents: Map<string, Agent>;
  /** `main`, or else the first agent. */
  defaultAgent: string;
  /** The workspace of agents that name none. It is the only one that the gateway creates. */
  defaultWorkspace: string;
}
