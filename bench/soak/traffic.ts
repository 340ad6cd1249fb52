// The callers: they send the planned turns, and inject the faults that come from outside the wire and the model.
import { setTimeout as sleep } from "node:timers/promises";
import { deferred, within } from "../../src/base/async.ts";
import type { Client } from "./client.ts";
import type { Entry, Evidence, Turn } from "./evidence.ts";
import type { Gateway } from "./gateway.ts";
import type { Injections } from "./injections.ts";
import type { Model } from "./model.ts";
import type { Collector } from "./peers.ts";
import type { Fault, PlannedTurn } from "./plan.ts";
import { Random } from "./random.ts";
import { PATIENCE_MS } from "./timing.ts";
import { sentence } from "./words.ts";

export interface TrafficOptions {
  client: Client;
  gateway: Gateway;
  model: Model;
  collector: Collector;
  injections: Injections;
}

type Strike = (planned: PlannedTurn, turnId: string) => Promise<void>;

// About as long as a turn takes, so that a strike can land on any step of it.
const MAX_JITTER_MS = 150;

export class Traffic {
  readonly told: Evidence["told"] = new Map();
  readonly posted: Evidence["posted"] = [];

  readonly #strikes: Partial<Record<Fault, Strike>> = {
    abort: async ({ n }, turnId) => {
      const turn = await this.options.client.call<Turn>(`/v1/turns/${turnId}/abort`, { method: "POST" });
      if (turn.terminalReason === "aborted") this.options.injections.note("abort", n);
    },
    outside_message: (planned) => this.#postOutside(planned),
    dead_collector: async (planned) => this.options.collector.kill(planned),
    killed_codex: ({ n }) => this.#kill("codex", n),
    killed_gateway: ({ n }) => this.#kill("gateway", n),
  };

  constructor(private readonly options: TrafficOptions) {}

  /** Two callers can draw the same session, so turns also queue behind each other. */
  async play(turns: PlannedTurn[], callers: number): Promise<void> {
    const queue = turns.values();
    const caller = async (): Promise<void> => {
      for (const planned of queue) await this.#converse(planned);
    };
    await Promise.all(Array.from({ length: callers }, caller));
  }

  async #converse(planned: PlannedTurn): Promise<void> {
    const { n, fault, cue, seed } = planned;
    const strike = fault && this.#strikes[fault];
    if (!strike) return this.#awaitEnding(planned);
    const struck = deferred();
    const cued = cue === "accepted" ? undefined : this.options.model.ambush(planned, struck.promise);
    const { id } = await this.#send(planned, { prefer: "respond-async" });
    const ended = this.#awaitEnding(planned);
    const striking = async (): Promise<void> => {
      await Promise.race([cued, ended]);
      await sleep(new Random(seed, n).below(MAX_JITTER_MS));
      await strike(planned, id);
      struck.resolve();
    };
    await Promise.all([ended, striking()]);
  }

  async #awaitEnding(planned: PlannedTurn): Promise<void> {
    // A turn that never ends is for the checks to report, with all that is known about it.
    const turn = await within(PATIENCE_MS, this.#send(planned));
    if (!turn) return;
    this.told.set(planned.n, turn);
    if (planned.fault !== "mirrored_reply" || turn.reply === null) return;
    const echo = await this.#post(planned, { role: "assistant", text: turn.reply, turnId: turn.id });
    if (echo) this.options.injections.note(planned.fault, planned.n);
  }

  #send({ n, session }: PlannedTurn, headers: Record<string, string> = {}): Promise<Turn> {
    return this.options.client.call(`/v1/sessions/${session}/turns`, {
      method: "POST",
      body: { message: sentence("prompt", n) },
      headers: { "idempotency-key": `turn-${n}`, ...headers },
    });
  }

  /** A message that got no answer may or may not have been stored, so the next try says something else. */
  async #postOutside(planned: PlannedTurn, tries = 0): Promise<void> {
    const { n, seed } = planned;
    const role = new Random(seed).pick(["user", "assistant"]);
    const entry = await this.#post(planned, { role, text: sentence("outside", `${n}.${tries}`) });
    if (!entry) return this.#postOutside(planned, tries + 1);
    this.posted.push({ n, seq: entry.seq, text: entry.text });
    this.options.injections.note("outside_message", n);
  }

  #post({ session }: PlannedTurn, body: object): Promise<Entry | undefined> {
    return this.options.client.attempt(`/v1/sessions/${session}/messages`, { method: "POST", body });
  }

  async #kill(victim: "codex" | "gateway", n: number): Promise<void> {
    await this.options.gateway.kill(victim);
    this.options.injections.note(`killed_${victim}`, n);
  }
}
