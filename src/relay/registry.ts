// Promise 1: which turn a hook's callback belongs to, and whether that turn can still decide it.
// This reads no clock and sets no timer: time comes in as an argument.
import { RecentMap } from "../base/recent-map.ts";
import type { LateWindow, NotFoundCause, RemovalCause } from "../model/relay.ts";

export type Phase = "running" | "subagent" | "grace" | "gone";

export interface RelayTiming {
  graceMs: number;
  ttlMs: number;
  subagentMaxMs: number;
}

/** One turn's hold on its session's relay. It is also the handle: it can change no generation but its own. */
export interface Registration<Owner> {
  readonly relayId: string;
  readonly generation: number;
  readonly owner: Owner;
  /** Codex's id for the turn itself, once it is known. It gets another if Codex drops one of its model calls. */
  codexTurnId?: string;
  phase: Phase;
  /** When it goes, unless it is renewed first. */
  deadline: number;
  ended?: { at: number; successful: boolean };
  /** How many of its subagents run, as the monitor last said. */
  subagents: number;
  /** Aborts when it goes, for whatever reason. */
  readonly removal: AbortController;
}

export type Booking<Owner> =
  | { status: "live"; registration: Registration<Owner> }
  /** `host` is the registration that keeps the relay up for it: its own, or a later turn's. */
  | { status: "late"; registration: Registration<Owner>; host: Registration<Owner>; window: LateWindow; lateMs: number }
  | { status: "not_found"; registration?: Registration<Owner>; cause: NotFoundCause };

// Turns are remembered after they have gone, to book late callbacks and to say why one was not found.
const REMEMBERED_TURNS = 4096;

export function graceFor(hookTimeoutSec: number): number {
  return Math.max(10_000, hookTimeoutSec * 1000 + 5000);
}

export class RelayRegistry<Owner> {
  /** The registrations that have not gone, with the Codex turn ids that are booked to each. */
  readonly #present = new Map<Registration<Owner>, string[]>();
  readonly #byCodexTurn = new Map<string, Registration<Owner>>();
  readonly #gone = new RecentMap<string, Registration<Owner>>(REMEMBERED_TURNS);
  readonly #running = new Map<string, Registration<Owner>>();
  #generations = 0;

  constructor(readonly timing: RelayTiming) {}

  register(relayId: string, owner: Owner, now: number): Registration<Owner> {
    const registration: Registration<Owner> = {
      relayId,
      generation: ++this.#generations,
      owner,
      phase: "running",
      deadline: now + this.timing.ttlMs,
      subagents: 0,
      removal: new AbortController(),
    };
    this.#present.set(registration, []);
    this.#running.set(relayId, registration);
    return registration;
  }

  /** From now on, callbacks that carry this Codex turn id are booked to the registration. */
  introduce(registration: Registration<Owner>, codexTurnId: string): void {
    if (this.find(codexTurnId)) return;
    const ids = this.#present.get(registration);
    ids?.push(codexTurnId);
    (ids ? this.#byCodexTurn : this.#gone).set(codexTurnId, registration);
  }

  find(codexTurnId: string): Registration<Owner> | undefined {
    return this.#byCodexTurn.get(codexTurnId) ?? this.#gone.get(codexTurnId);
  }

  renew(registration: Registration<Owner>, now: number): void {
    const { phase, ended } = registration;
    const subagentMay = phase === "subagent" && now - (ended?.at ?? now) <= this.timing.subagentMaxMs;
    if (phase === "running" || subagentMay) registration.deadline = now + this.timing.ttlMs;
  }

  endTurn(registration: Registration<Owner>, successful: boolean, now: number): void {
    if (registration.ended || registration.phase === "gone") return;
    registration.ended = { at: now, successful };
    this.#stopRunning(registration);
    if (successful) this.#linger(registration, now);
    else this.unregister(registration);
  }

  setSubagents(registration: Registration<Owner>, count: number, now: number): void {
    registration.subagents = count;
    // Codex can announce a subagent after its parent's turn has completed.
    if (registration.phase === (count > 0 ? "grace" : "subagent")) this.#linger(registration, now);
  }

  /** For an ended turn whose work is being stopped: no callback of it is decided again, not even during a later turn. */
  revoke(registration: Registration<Owner>): void {
    if (registration.ended) registration.ended.successful = false;
    this.unregister(registration);
  }

  /** Removes the registration if its deadline has passed. */
  expire(registration: Registration<Owner>, now: number): RemovalCause | undefined {
    if (registration.phase === "gone" || now < registration.deadline) return undefined;
    const cause = registration.phase === "grace" ? "grace_expired" : "expired";
    this.unregister(registration);
    return cause;
  }

  unregister(registration: Registration<Owner>): void {
    for (const id of this.#present.get(registration) ?? []) {
      this.#byCodexTurn.delete(id);
      this.#gone.set(id, registration);
    }
    this.#present.delete(registration);
    this.#stopRunning(registration);
    registration.phase = "gone";
  }

  book(relayId: string, codexTurnId: string, now: number): Booking<Owner> {
    const registration = this.find(codexTurnId);
    if (registration?.relayId !== relayId) return { status: "not_found", cause: "unknown" };
    const { phase, ended } = registration;
    if (phase === "running") return { status: "live", registration };
    if (!ended?.successful) return { status: "not_found", registration, cause: "unsuccessful_turn" };
    const lateMs = now - ended.at;
    if (phase !== "gone") return { status: "late", registration, host: registration, window: phase, lateMs };
    const host = this.running(relayId);
    if (host) return { status: "late", registration, host, window: "later_turn", lateMs };
    return { status: "not_found", registration, cause: "grace_expired" };
  }

  running(relayId: string): Registration<Owner> | undefined {
    return this.#running.get(relayId);
  }

  list(): Registration<Owner>[] {
    return [...this.#present.keys()];
  }

  #linger(registration: Registration<Owner>, now: number): void {
    const { graceMs, ttlMs } = this.timing;
    const waitsForSubagents = registration.subagents > 0;
    registration.phase = waitsForSubagents ? "subagent" : "grace";
    registration.deadline = now + (waitsForSubagents ? ttlMs : graceMs);
  }

  #stopRunning(registration: Registration<Owner>): void {
    if (this.#running.get(registration.relayId) === registration) this.#running.delete(registration.relayId);
  }
}
