// The real translator, log, watchdog and timer of one turn, on fake time and with no Codex.
import { vi } from "vitest";
import type { CodexEvent, TurnReport } from "../../src/codex/events.ts";
import { readStderrLine } from "../../src/codex/pulse.ts";
import { TokenMeter } from "../../src/codex/token-meter.ts";
import { translate } from "../../src/codex/translate.ts";
import { configSchema } from "../../src/config/schema.ts";
import type { Ending, TurnUpdate } from "../../src/model/turn.ts";
import type { Silence } from "../../src/model/watchdog.ts";
import { LiveTurn } from "../../src/monitor/live-turn.ts";
import type { Input } from "../../src/monitor/turn-log.ts";

export const DEFAULTS = configSchema.parse({}).watchdog;

const TRACE = { traceId: "", spanId: "", parentSpanId: null, sampled: false };

export class Simulation {
  readonly endings: Ending[] = [];
  readonly findings: Silence[] = [];
  readonly updates: TurnUpdate[] = [];
  readonly live: LiveTurn;
  readonly timing = { ...DEFAULTS };
  interrupts = 0;
  /** What Codex answers when it is asked about the turn. */
  account: () => TurnReport | undefined = () => ({ status: "running", messages: [], receipts: [] });
  readonly #meter = new TokenMeter();

  constructor(input: Input) {
    vi.useFakeTimers({ now: 0 }).clearAllTimers();
    this.live = new LiveTurn({
      turn: { id: input.clientId, session: "s", agent: "main", trace: TRACE },
      input,
      timing: this.timing,
      codex: {
        caughtUp: async () => {},
        read: async () => this.account(),
        interrupt: async () => void this.interrupts++,
        carryOn: async () => true,
      },
      emit: (event) => "trigger" in event && this.findings.push(event),
      listener: {
        onUpdate: (update) => this.updates.push(update),
        onReceipt: () => {},
        onAnswers: () => {},
        onMessage: (message) => this.updates.push({ type: "message", ...message }),
        onWaitingForUser: () => {},
      },
      onEnding: (ending) => this.endings.push(ending),
    });
  }

  async until(ms: number) {
    await vi.advanceTimersByTimeAsync(ms - Date.now());
  }

  notify(method: string, params: object) {
    const happening = method === "thread/tokenUsage/updated" ? this.#meter.read(params) : translate(method, params);
    if (happening) this.live.apply(happening as CodexEvent);
  }

  log(fields: object, at = Date.now()) {
    const record = {
      timestamp: new Date(at),
      target: "codex_otel",
      fields: { ...fields, "conversation.id": "thread" },
    };
    const { event } = readStderrLine(JSON.stringify(record));
    if (event) this.live.apply(event);
  }
}
