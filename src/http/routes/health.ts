import { createRoute, z } from "@hono/zod-openapi";
import { type Api, json, type Services } from "../api.ts";

const health = createRoute({
  method: "get",
  path: "/healthz",
  summary: "Whether the process is alive",
  responses: { 200: json(z.object({ status: z.literal("ok") }), "It is.") },
});

const readiness = createRoute({
  method: "get",
  path: "/readyz",
  summary: "Whether the gateway can run turns",
  responses: {
    200: json(z.object({ ready: z.boolean() }), "It can."),
    503: json(z.object({ ready: z.boolean(), reason: z.string() }), "It cannot, for this reason."),
  },
});

const metrics = createRoute({
  method: "get",
  path: "/metrics",
  summary: "Prometheus metrics",
  responses: { 200: { description: "OpenMetrics, with exemplars, if `Accept` asks for it; else the classic format." } },
});

export function healthRoutes(api: Api, { gateway }: Services): void {
  api.openapi(health, (c) => c.json({ status: "ok" as const }, 200));
  api.openapi(readiness, (c) => {
    const reason = gateway.problem();
    return reason === undefined ? c.json({ ready: true }, 200) : c.json({ ready: false, reason }, 503);
  });
  api.openapi(metrics, async (c) => {
    const { contentType, body } = await gateway.telemetry.metrics.render(
      await gateway.vitals(),
      c.req.header("accept") ?? "",
    );
    return c.body(body, 200, { "content-type": contentType });
  });
}
