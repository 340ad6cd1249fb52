import { Counter, Registry } from "prom-client";
import type { Config } from "../config/schema.ts";
import type { GatewayEvent } from "../events.ts";
import { HOOK_EVENTS } from "../relay/hook.ts";
import { LATE_WINDOWS, NOT_FOUND_CAUSES } from "../relay/registry.ts";
import { TERMINAL_REASONS } from "../turn/turn.ts";
import { TRIGGERS } from "../turn/watchdog.ts";
import type { Vitals } from "./vitals.ts";

export class Metrics {
  readonly #registry = new Registry();
  readonly #turns = this.#counter("turns", "Turns that ended.", "reason", TERMINAL_REASONS);
  readonly #notFound = this.#counter("relay_not_found", "Callbacks that found no relay.", "cause", NOT_FOUND_CAUSES);
  readonly #late = this.#counter("relay_late_callbacks", "Callbacks decided after their turn.", "window", LATE_WINDOWS);
  readonly #decisions = this.#counter("policy_decisions", "Tool calls decided.", "action", ["allow", "deny"]);
  readonly #unenforced = this.#counter("unenforced_tools", "Tools that started with no decision, or against one.");
  readonly #hookFailures = this.#counter("hook_failures", "Hooks that Codex reported as failed.", "event", HOOK_EVENTS);
  readonly #releases = this.#counter("watchdog_releases", "Turns that the watchdog released.", "trigger", TRIGGERS);
  readonly #stale = this.#counter("stale_resumes", "Turns whose thread was stale.", "action", [
    "project",
    "rotate",
    "engine",
    "reject",
  ]);
  readonly #unasked = this.#counter("unasked_turns", "Turns that Codex started by itself.");
  readonly #unauthorized = this.#counter("relay_unauthorized", "Callbacks with a wrong credential.");

  constructor(readonly config: Config) {}

  record(event: GatewayEvent): void {
    if (event.type === "turn.ended") this.#turns.inc({ reason: event.reason });
    if (event.type === "relay.not_found") this.#notFound.inc({ cause: event.cause });
    if (event.type === "relay.late") this.#late.inc({ window: event.window });
    if (event.type === "tool.decided") this.#decisions.inc({ action: event.action });
    if (event.type === "tool.unenforced") this.#unenforced.inc();
    if (event.type === "hook.failed") this.#hookFailures.inc({ event: event.hook });
    if (event.type === "watchdog.released") this.#releases.inc({ trigger: event.trigger });
    if (event.type === "binding.decided" && event.stale) this.#stale.inc({ action: event.decision });
    if (event.type === "turn.unasked") this.#unasked.inc();
    if (event.type === "relay.unauthorized") this.#unauthorized.inc();
  }

  async render(_vitals: Vitals, _accept: string): Promise<{ contentType: string; body: string }> {
    return { contentType: this.#registry.contentType, body: await this.#registry.metrics() };
  }

  #counter(name: string, help: string, label?: string, values: readonly string[] = []): Counter {
    const labelNames = label ? [label] : [];
    const counter = new Counter({ name: `turnkeeper_${name}_total`, help, labelNames, registers: [this.#registry] });
    for (const value of values) counter.labels(value).inc(0);
    return counter;
  }
}
