import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export interface SpanExport {
  env: NodeJS.ProcessEnv;
  /** For the bundled Codex. An operator's own `codex.command` is the whole argv. */
  flags: string[];
}

/** What makes Codex send its own spans to the gateway's OTLP endpoint. It does not read that variable itself. */
export function spanExport(env: NodeJS.ProcessEnv, home: string): SpanExport {
  const exporter = hasOwnExporter(home) ? undefined : otlpExporter(env);
  return {
    // Only what happens under a sampled turn. Otherwise each request to Codex is a trace of its own.
    env: { ...env, OTEL_TRACES_SAMPLER: "parentbased_always_off" },
    flags: exporter ? ["-c", `otel.trace_exporter=${exporter}`] : [],
  };
}

function hasOwnExporter(home: string): boolean {
  const file = join(home, "config.toml");
  return existsSync(file) && /^[^#\n]*\btrace_exporter\b/m.test(readFileSync(file, "utf8"));
}

/** As inline TOML, in which a JSON string is a valid string. */
function otlpExporter(env: NodeJS.ProcessEnv): string | undefined {
  const { OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: exact, OTEL_EXPORTER_OTLP_ENDPOINT: base = "" } = env;
  if (!exact && !base) return undefined;
  const protocol = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL || env.OTEL_EXPORTER_OTLP_PROTOCOL;
  if (protocol === "grpc") return `{otlp-grpc={endpoint=${JSON.stringify(exact || base)}}}`;
  const endpoint = JSON.stringify(exact || `${base.replace(/\/$/, "")}/v1/traces`);
  return `{otlp-http={endpoint=${endpoint},protocol="${protocol === "http/json" ? "json" : "binary"}"}}`;
}
