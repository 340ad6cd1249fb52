// biome-ignore-all lint/suspicious/noExplicitAny: tests read JSON freely
import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { eventually } from "../support/gateway.ts";

export async function listen(handler: RequestListener) {
  const server = createServer(handler).listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address() as AddressInfo;
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  return { port, url: `http://127.0.0.1:${port}`, close };
}

function attributesOf(list: any[] = []): Record<string, any> {
  return Object.fromEntries(list.map(({ key, value }) => [key, Object.values(value)[0]]));
}

/** Takes OTLP as JSON, and keeps every span. */
export async function startReceiver() {
  const spans: any[] = [];
  const paths = new Set<string | undefined>();
  const server = await listen(async (request, response) => {
    paths.add(request.url);
    const { resourceSpans = [] }: any = await json(request).catch(() => ({}));
    for (const { resource, scopeSpans } of resourceSpans) {
      for (const span of scopeSpans.flatMap((scope) => scope.spans)) {
        spans.push({
          ...span,
          attributes: attributesOf(span.attributes),
          resource: attributesOf(resource.attributes),
          start: Number(span.startTimeUnixNano) / 1e6,
          end: Number(span.endTimeUnixNano) / 1e6,
        });
      }
    }
    response.setHeader("content-type", "application/json").end("{}");
  });
  const named = ({ traceId }: { traceId: string }, name: string) =>
    spans.filter((span) => span.traceId === traceId && span.name === name);
  return {
    ...server,
    spans,
    paths,
    env: {
      OTEL_EXPORTER_OTLP_ENDPOINT: server.url,
      OTEL_EXPORTER_OTLP_PROTOCOL: "http/json",
      OTEL_BSP_SCHEDULE_DELAY: "20",
    },
    named,
    /** Waits for a span of the turn with this name and these attributes. */
    span: (turn: { traceId: string }, name: string, attributes: object = {}) =>
      eventually(() =>
        named(turn, name).find((span) =>
          Object.entries(attributes).every(([key, value]) => span.attributes[key] === value),
        ),
      ),
  };
}
