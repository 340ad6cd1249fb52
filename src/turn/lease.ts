import { Coalesced } from "../base/coalesce.ts";
import { messageOf } from "../base/errors.ts";
import type { LeaseStore } from "../store/leases.ts";

const RENEW_MS = 2000;

/** This gateway's lease, kept alive. Its renewal is also the probe of whether the store takes writes. */
export class Lease {
  /** Undefined between losing one lease and getting the next. */
  fence: number | undefined;
  /** Why the store cannot be written now, if it cannot. */
  problem: string | undefined;
  readonly #listeners = new Set<(fence: number) => void>();
  readonly #renewing = new Coalesced(() => this.#renew());
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly store: LeaseStore,
    readonly replica: string,
    public capacity: number,
  ) {}

  async start(): Promise<void> {
    this.fence = await this.store.acquire(this.replica, this.capacity);
    this.#timer = setInterval(() => void this.#renewing.request(), RENEW_MS).unref();
  }

  /** Returns the function that stops listening. */
  onLost(listener: (fence: number) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Other replicas take over the sessions of one that has no room. */
  setCapacity(capacity: number): Promise<void> {
    this.capacity = capacity;
    return this.#renewing.request();
  }

  async release(): Promise<void> {
    clearInterval(this.#timer);
    await this.#renewing.idle();
    if (this.fence !== undefined) await this.store.release(this.fence);
  }

  async #renew(): Promise<void> {
    try {
      const { fence } = this;
      if (fence !== undefined && !(await this.store.renew(fence, this.capacity))) {
        this.fence = undefined;
        for (const listener of this.#listeners) listener(fence);
      }
      this.fence ??= await this.store.acquire(this.replica, this.capacity);
      this.problem = undefined;
    } catch (error) {
      this.problem = `The store cannot be written: ${messageOf(error)}`;
    }
  }
}
