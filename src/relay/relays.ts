// The registry, given a clock, timers and events.

import { EventEmitter, once, setMaxListeners } from "node:events";
import { ignore } from "../base/async.ts";
import type { Agent } from "../config/schema.ts";
import type { Emit } from "../model/events.ts";
import type { RelayView, RemovalCause } from "../model/relay.ts";
import type { CallPlace } from "../model/tool-call.ts";
import type { TurnRef } from "../model/turn.ts";
import { relayIdFor } from "./credentials.ts";
import { type Booking, type Phase, type Registration, RelayRegistry, type RelayTiming } from "./registry.ts";

/** What a callback needs to know about its turn. */
export interface RelayOwner {
  turn: TurnRef;
  fence: number;
  /** As it was when the turn began. A wrapped client's turn has none. */
  agent?: Agent;
  /** On the host. */
  workspace: string;
  /** As the agent sees it, if that differs. */
  place?: CallPlace;
  /** How often `beforeAgentFinalize` has sent the turn back. */
  revisions: number;
  /** No tool is decided until this settles. If it rejects, the call is denied. */
  beforeTool?: () => Promise<unknown>;
  /** Reads the start of a file as the agent's shell would. */
  readFile?: (path: string, maxBytes: number, signal: AbortSignal) => Promise<Buffer>;
  /** Set while the turn runs. It is told when a callback begins, and calls back when that is answered. */
  onCallback?: (codexTurnId: string, kind: "hook" | "tool") => () => void;
}

export type Relay = Registration<RelayOwner>;

// A callback can overtake the notification that introduces its turn.
const INTRODUCTION_WAIT_MS = 2000;

export class Relays {
  readonly #registry: RelayRegistry<RelayOwner>;
  readonly #timers = new Map<Relay, NodeJS.Timeout>();
  readonly #introductions = new EventEmitter().setMaxListeners(0);

  constructor(
    timing: RelayTiming,
    private readonly emit: Emit,
  ) {
    this.#registry = new RelayRegistry(timing);
  }

  register(owner: RelayOwner): Relay {
    const { turn } = owner;
    const relay = this.#registry.register(relayIdFor(turn.agent, turn.session), owner, performance.now());
    setMaxListeners(0, relay.removal.signal);
    this.#schedule(relay);
    this.emit({ type: "relay.registered", turn, relayId: relay.relayId, generation: relay.generation });
    return relay;
  }

  introduce(relay: Relay, codexTurnId: string): void {
    this.#registry.introduce(relay, codexTurnId);
    this.#introductions.emit(`turn:${codexTurnId}`);
  }

  endTurn(relay: Relay, successful: boolean): void {
    this.#change(relay, (now) => this.#registry.endTurn(relay, successful, now));
  }

  setSubagents(relay: Relay, count: number): void {
    this.#change(relay, (now) => this.#registry.setSubagents(relay, count, now));
  }

  revoke(relay: Relay): void {
    this.#change(relay, () => this.#registry.revoke(relay), "stopped");
  }

  find(codexTurnId: string): Relay | undefined {
    return this.#registry.find(codexTurnId);
  }

  running(relayId: string): Relay | undefined {
    return this.#registry.running(relayId);
  }

  /** Like `find`, but gives a turn that is not known a moment to be introduced. */
  async introduced(codexTurnId: string): Promise<Relay | undefined> {
    if (!this.find(codexTurnId)) {
      const signal = AbortSignal.timeout(INTRODUCTION_WAIT_MS);
      await once(this.#introductions, `turn:${codexTurnId}`, { signal }).catch(ignore);
    }
    return this.find(codexTurnId);
  }

  async book(relayId: string, codexTurnId: string): Promise<Booking<RelayOwner>> {
    if (!this.find(codexTurnId)) await this.introduced(codexTurnId);
    return this.#registry.book(relayId, codexTurnId, performance.now());
  }

  list(): RelayView[] {
    const epoch = Date.now() - performance.now();
    return this.#registry.list().map(({ relayId, generation, owner: { turn }, phase, subagents, deadline }) => ({
      relayId,
      generation,
      session: turn.session,
      agent: turn.agent,
      turnId: turn.id,
      state: phase as RelayView["state"],
      subagents,
      expiresAt: new Date(epoch + deadline).toISOString(),
    }));
  }

  /** Ends every grace at once. */
  close(): void {
    for (const relay of this.#registry.list()) {
      this.#registry.unregister(relay);
      this.#removed(relay, "shutdown");
    }
  }

  #change(relay: Relay, change: (now: number) => void, cause: RemovalCause = "unsuccessful_turn"): void {
    const before: Phase = relay.phase;
    change(performance.now());
    if (relay.phase === before) return;
    if (relay.phase === "gone") {
      this.#removed(relay, cause);
      return;
    }
    this.#schedule(relay);
    if (relay.phase !== "grace") return;
    const { graceMs } = this.#registry.timing;
    this.emit({ type: "relay.grace", turn: relay.owner.turn, relayId: relay.relayId, graceMs });
  }

  #schedule(relay: Relay): void {
    const left = relay.deadline - performance.now();
    const wait = relay.phase === "grace" ? left : Math.min(left, this.#registry.timing.ttlMs / 3);
    clearTimeout(this.#timers.get(relay));
    this.#timers.set(relay, setTimeout(() => this.#tick(relay), Math.max(1, Math.ceil(wait))).unref());
  }

  // Renewal comes first, so that a blocked event loop cannot expire the relay of a turn that still runs.
  #tick(relay: Relay): void {
    const now = performance.now();
    this.#registry.renew(relay, now);
    const cause = this.#registry.expire(relay, now);
    if (cause) this.#removed(relay, cause);
    else this.#schedule(relay);
  }

  #removed(relay: Relay, cause: RemovalCause): void {
    clearTimeout(this.#timers.get(relay));
    this.#timers.delete(relay);
    relay.removal.abort(cause);
    const { relayId, generation, owner } = relay;
    // The registry remembers thousands of gone turns, and these two would keep all that each turn had.
    owner.beforeTool = undefined;
    owner.readFile = undefined;
    this.emit({ type: "relay.unregistered", turn: owner.turn, relayId, generation, cause });
  }
}
