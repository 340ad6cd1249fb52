// A lane is a claim on a session's oldest queued turn, so a session runs one turn at a time and in order.

import { setTimeout as sleep } from "node:timers/promises";
import { within } from "../base/async.ts";
import type { Bus } from "../base/bus.ts";
import { Coalesced } from "../base/coalesce.ts";
import { messageOf, reportFault } from "../base/errors.ts";
import type { Emit } from "../model/events.ts";
import { ABORTED, type Claim, GATEWAY_RESTARTED, type Outcome } from "../model/turn.ts";
import { LeaseLostError } from "../store/leases.ts";
import { STORE_RETRY_MS, type Store } from "../store/store.ts";
import type { Endings } from "./endings.ts";
import { FairClaims } from "./fair-claims.ts";
import type { Lease } from "./lease.ts";

export interface LanesOptions {
  store: Store;
  bus: Bus;
  endings: Endings;
  lease: Lease;
  run(claim: Claim, stop: AbortSignal): Promise<Outcome>;
  waitingTurns(): string[];
  /** How many of those may give up their lane. Each still keeps a thread loaded. */
  maxWaiting: number;
  onlySession?: string;
  /** Whether tokens take turns at the lanes. Otherwise the oldest turn goes first. */
  isShared(): boolean;
  emit: Emit;
}

interface Lane {
  claim: Claim;
  stop: AbortController;
  done: Promise<void>;
  /** A wrapped client runs it, so it uses none of the gateway's room. */
  isWrapped?: boolean;
}

// The bus can lose a message, and another replica can die without one.
const SWEEP_MS = 2000;
const LAST_WORDS_MS = 4000;

export class Lanes {
  readonly #lanes = new Map<string, Lane>();
  readonly #claiming = new Coalesced(() => this.#claim().catch(this.#report("claiming turns")));
  readonly #sweeping = new Coalesced(() => this.#sweep().catch(this.#report("recovering turns")));
  readonly #cleanups: (() => void)[] = [];
  readonly #fair: FairClaims;
  #closed = false;
  #mayHaveStrays = false;

  constructor(private readonly options: LanesOptions) {
    this.#fair = new FairClaims(options.store.claims);
  }

  /** A turn that waits for a person is not counted. */
  get busy(): number {
    const own = new Set([...this.#lanes].flatMap(([id, { isWrapped }]) => (isWrapped ? [] : id)));
    const waiting = new Set(this.options.waitingTurns().filter((id) => own.has(id)));
    return own.size - Math.min(waiting.size, this.options.maxWaiting);
  }

  /** Ends the turns that an earlier process left running, and takes up the queue. */
  async start(): Promise<void> {
    const { bus, lease, onlySession } = this.options;
    if (onlySession !== undefined) await lease.reserve(onlySession);
    const timer = setInterval(() => void this.#sweeping.request(), SWEEP_MS).unref();
    this.#cleanups.push(
      () => clearInterval(timer),
      bus.subscribe("queue", () => void this.#claiming.request()),
      bus.subscribe("abort", (id) => {
        const abort = (): void => this.#lanes.get(id)?.stop.abort(ABORTED);
        abort();
        // The turn may be in a claim that has not come back yet.
        void this.#claiming.idle().then(abort);
      }),
      lease.onLost((fence) => {
        for (const { claim, stop } of this.#lanes.values()) if (claim.fence === fence) stop.abort(GATEWAY_RESTARTED);
      }),
    );
    await this.#sweeping.request();
  }

  /** Claims no more, gives running turns `ms` to finish, and then stops them. Queued turns stay queued. */
  async drain(ms: number): Promise<void> {
    await this.options.lease.setCapacity(0);
    await this.#claiming.idle();
    const finished = Promise.all([...this.#lanes.values()].map(({ done }) => done));
    await within(ms, finished);
    this.stopAll();
    await within(LAST_WORDS_MS, finished);
    this.#closed = true;
    for (const cleanup of this.#cleanups) cleanup();
    await within(LAST_WORDS_MS, this.#sweeping.idle());
  }

  /** Holds a wrapped client's turn until its outcome is stored. An abort, a shutdown or a lost lease aborts `stop`. */
  follow(claim: Claim, outcome: Promise<Outcome>): { stop: AbortSignal; done: Promise<void> } {
    const stop = new AbortController();
    const done = this.#see(claim, outcome).then(() => void this.#lanes.delete(claim.turn.id));
    this.#lanes.set(claim.turn.id, { claim, stop, done, isWrapped: true });
    return { stop: stop.signal, done };
  }

  stopAll(): void {
    for (const { stop } of this.#lanes.values()) stop.abort(GATEWAY_RESTARTED);
  }

  async #claim(): Promise<void> {
    const { store, lease, onlySession } = this.options;
    const { replica, fence, capacity } = lease;
    // A turn of a lost lease may still be stopping, on the very thread that its session's next turn would use.
    if (fence === undefined || [...this.#lanes.values()].some(({ claim }) => claim.fence !== fence)) return;
    if (this.#mayHaveStrays) {
      this.#mayHaveStrays = false;
      // Asked here, where no claim is under way, so that no turn is opened twice.
      for (const claim of await store.claims.strays(replica, fence, [...this.#lanes.keys()])) this.#open(claim);
    }
    const limit = capacity - this.busy;
    if (limit <= 0) return;
    // If no replica has a Codex, callers are told so, and not left waiting.
    const lastResort = lease.offer === 0;
    const request = { replica, fence, limit, onlySession, lastResort };
    if (this.options.isShared()) for await (const claim of this.#fair.claim(request)) this.#open(claim);
    else for (const claim of await store.claims.claim(request)) this.#open(claim);
  }

  async #sweep(): Promise<void> {
    const { store, endings, lease } = this.options;
    if (lease.problem !== undefined) return;
    for (const turn of await store.claims.abandoned()) await endings.abandon(turn, GATEWAY_RESTARTED);
    await store.record.stopOrphans();
    await endings.denyOrphans();
    if (lease.fence !== undefined) {
      for (const { id, abortRequested } of await store.claims.held(lease.fence)) {
        const lane = this.#lanes.get(id);
        if (!lane) this.#mayHaveStrays = true;
        else if (abortRequested) lane.stop.abort(ABORTED);
      }
    }
    // Not awaited: a busy gateway may never stop claiming, and the next sweep must not wait for that.
    void this.#claiming.request();
  }

  #open(claim: Claim): void {
    const stop = new AbortController();
    if (claim.abortRequested) stop.abort(ABORTED);
    if (claim.fence !== this.options.lease.fence) stop.abort(GATEWAY_RESTARTED);
    this.options.emit({ type: "turn.started", turn: claim.turn, durationMs: Date.now() - claim.queuedAt });
    const done = this.#see(claim, this.#run(claim, stop.signal)).then(() => {
      this.#lanes.delete(claim.turn.id);
      // Whoever waits for this turn is answered first.
      setImmediate(() => void this.#claiming.request());
    });
    this.#lanes.set(claim.turn.id, { claim, stop, done });
  }

  /** Sees the turn through to a stored ending. The lane is held for as long as the store refuses that. */
  async #see(claim: Claim, outcome: Promise<Outcome>): Promise<void> {
    const { endings, emit } = this.options;
    const result = await outcome;
    for (let attempt = 0; !this.#closed; attempt++) {
      try {
        await endings.finish(claim, result);
        return;
      } catch (error) {
        if (error instanceof LeaseLostError) return;
        if (attempt === 0) reportFault(emit, "storing a turn's ending; trying until it works", claim.turn)(error);
        await sleep(STORE_RETRY_MS);
      }
    }
  }

  /** A run throws only before Codex has its input, so one that an outage of the store has stopped can begin again. */
  async #run(claim: Claim, stop: AbortSignal): Promise<Outcome> {
    const { store, run, emit } = this.options;
    for (;;) {
      try {
        return await run(claim, stop);
      } catch (error) {
        if (error instanceof LeaseLostError) return GATEWAY_RESTARTED;
        if (!store.isOutage(error)) {
          reportFault(emit, "running a turn", claim.turn)(error);
          return { reason: "startup_failed", promptError: `The gateway could not run the turn: ${messageOf(error)}` };
        }
      }
      await sleep(STORE_RETRY_MS);
      if (stop.aborted) return stop.reason;
    }
  }

  #report(during: string): (error: unknown) => undefined {
    return reportFault(this.options.emit, during);
  }
}
