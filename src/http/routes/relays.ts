import { createRoute, z } from "@hono/zod-openapi";
import { needs } from "../access.ts";
import { type Api, errors, json, pageOf, type Services } from "../api.ts";

const relaySchema = z
  .object({
    relayId: z.string(),
    generation: z.int(),
    session: z.string(),
    agent: z.string(),
    turnId: z.string(),
    state: z.enum(["running", "subagent", "grace"]),
    subagents: z.int(),
    expiresAt: z.string(),
  })
  .openapi("Relay");

const listRelays = createRoute({
  method: "get",
  path: "/v1/relays",
  summary: "List the relays that can answer a hook now",
  ...needs("read"),
  responses: { 200: json(pageOf(relaySchema), "One row for each turn's registration."), ...errors },
});

export function relayRoutes(api: Api, { gateway }: Services): void {
  api.openapi(listRelays, (c) => c.json({ data: gateway.relay.relays.list(), next: null }, 200));
}
