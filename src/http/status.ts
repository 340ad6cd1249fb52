import type { AccessRole } from "./tokens.ts";

/** The answer of `GET /v1/status`. It stands apart so that the dashboard can share it without the gateway's types. */
export interface Status {
  role: AccessRole;
  version: string;
  replica: string;
  now: string;
  /** Why the gateway is not ready. */
  problem: string | null;
  lanes: { busy: number; capacity: number };
  /** Null while the store cannot be read. */
  queued: number | null;
  graceMs: number;
  eventsDays: number;
  jaegerUrl: string | null;
  scriptedModel: boolean;
}
