import { readFile } from "node:fs/promises";
import { createRoute, z } from "@hono/zod-openapi";
import type { Context } from "hono";
import { getMimeType } from "hono/utils/mime";
import { ignore } from "../../base/async.ts";
import { Refusal } from "../../base/errors.ts";
import { VERSION } from "../../base/version.ts";
import { graceFor } from "../../relay/registry.ts";
import { needs } from "../access.ts";
import { type Api, type Env, errors, json, type Services } from "../api.ts";
import type { Status } from "../status.ts";
import { ACCESS_ROLES } from "../tokens.ts";

const FILES = new URL("../../../dist/dashboard/", import.meta.url);

const statusSchema = z
  .object({
    role: z.enum(ACCESS_ROLES),
    version: z.string(),
    replica: z.string(),
    now: z.string(),
    problem: z.string().nullable(),
    lanes: z.object({ busy: z.int(), capacity: z.int() }),
    queued: z.int().nullable(),
    graceMs: z.number(),
    eventsDays: z.number(),
    jaegerUrl: z.string().nullable(),
    scriptedModel: z.boolean(),
  })
  .openapi("Status");

const getStatus = createRoute({
  method: "get",
  path: "/v1/status",
  summary: "Read the token's role, the gateway's state and the settings that the dashboard shows",
  ...needs("read"),
  responses: { 200: json(statusSchema, "As the replica that answered sees it."), ...errors },
});

export function dashboardRoutes(api: Api, { gateway }: Services): void {
  const { config, replica } = gateway;
  api.openapi(getStatus, async (c) => {
    const { lanes, queue } = await gateway.vitals();
    const status: Status = {
      role: c.get("role"),
      version: VERSION,
      replica,
      now: new Date().toISOString(),
      problem: gateway.problem() ?? null,
      lanes,
      queued: queue?.size ?? null,
      graceMs: graceFor(config.relay.hookTimeoutSec),
      eventsDays: config.retention.eventsDays,
      jaegerUrl: config.dashboard.jaegerUrl ?? null,
      // Only the demo's configuration has this key: a file cannot set it.
      scriptedModel: "scriptedModel" in config,
    };
    return c.json(status, 200);
  });

  api.get("/", (c) => sendFile(c, "index.html", "no-cache"));
  // An asset's name holds a hash of its content.
  api.get("/assets/:name{[\\w-]+\\.\\w+}", (c) => sendFile(c, c.req.path.slice(1), "max-age=31536000, immutable"));
}

async function sendFile(c: Context<Env>, name: string, caching: string): Promise<Response> {
  const content = await readFile(new URL(name, FILES)).catch(ignore);
  if (!content) throw new Refusal("not_found", `The dashboard has no ${name}. In a checkout, run \`npm run build\`.`);
  return c.body(content, 200, { "content-type": getMimeType(name) ?? "text/plain", "cache-control": caching });
}
