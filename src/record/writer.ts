import { ignore } from "../base/async.ts";
import type { Bus } from "../base/bus.ts";
import { reportFault } from "../base/errors.ts";
import type { Emit } from "../model/events.ts";
import type { TurnItem } from "../model/item.ts";
import type { TurnRef, TurnUpdate } from "../model/turn.ts";
import type { RecordEntry, StreamPart } from "../store/record.ts";
import { STORE_RETRY_MS, type Store } from "../store/store.ts";
import type { Recorded, RecordSink } from "./recorder.ts";
import { StreamEncoder } from "./stream-parts.ts";

const WRITE_EVERY_MS = 50;

/** Stores the record of all turns in batches, off their path. What an outage of the store keeps back waits for its end. */
export class RecordWriter implements RecordSink {
  /** In order. An item waits only once, as its newest version. */
  #waiting = new Map<unknown, RecordEntry>();
  /** The newest part of each stream, while it waits. */
  readonly #newest = new Map<TurnRef, StreamPart>();
  readonly #encoders = new WeakMap<TurnRef, StreamEncoder>();
  #writing: Promise<unknown> = Promise.resolve();
  #timer: NodeJS.Timeout | undefined;
  #wroteAt = 0;
  #closed = false;

  constructor(private readonly options: { store: Store; bus: Bus; emit: Emit }) {}

  item({ turn, fence }: Recorded, item: TurnItem): void {
    this.#waiting.set(`${turn.id} ${item.id}`, { turnId: turn.id, fence, item });
    this.#schedule(WRITE_EVERY_MS);
  }

  update(turn: TurnRef, update: TurnUpdate): void {
    const encoder = this.#encoders.get(turn) ?? new StreamEncoder();
    this.#encoders.set(turn, encoder);
    const part = encoder.encode(update, this.#newest.get(turn));
    if (!part) return;
    this.#waiting.set(part, { turnId: turn.id, part });
    this.#newest.set(turn, part);
    // A caller may act on these two, so they wait for no batch.
    if (update.type === "approval" || update.type === "decision") setImmediate(() => void this.flush().catch(ignore));
    // An answer's first words leave at once, and the rest in batches.
    else this.#schedule(WRITE_EVERY_MS - (update.type === "delta" ? performance.now() - this.#wroteAt : 0));
  }

  flush(): Promise<void> {
    const written = this.#writing.then(() => this.#write());
    this.#writing = written.catch(() => this.#schedule(STORE_RETRY_MS));
    return written;
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.flush();
  }

  #schedule(ms: number): void {
    if (!this.#closed) this.#timer ??= setTimeout(() => void this.flush().catch(ignore), Math.max(0, ms)).unref();
  }

  async #write(): Promise<void> {
    const { store, bus, emit } = this.options;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const taken = this.#waiting;
    if (taken.size === 0) return;
    const streams = [...this.#newest.keys()];
    this.#waiting = new Map();
    this.#newest.clear();
    this.#wroteAt = performance.now();
    try {
      await store.record.write([...taken.values()]);
    } catch (error) {
      // Trying again would fail again, and no turn could end meanwhile.
      if (!store.isOutage(error)) return reportFault(emit, "storing the record")(error);
      this.#waiting = new Map([...taken, ...this.#waiting]);
      throw error;
    }
    for (const { id } of streams) bus.publish(`stream:${id}`, null);
  }
}
