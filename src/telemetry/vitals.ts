export interface Backlog {
  size: number;
  /** Epoch milliseconds. */
  oldestAt: number | null;
}

/** The gateway's state at one moment, for gauges. */
export interface Vitals {
  ready: boolean;
  codexUp: boolean;
  storeUp: boolean;
  loadedThreads: number;
  relays: { running: number; subagent: number; grace: number };
  lanes: { busy: number; capacity: number };
  pendingApprovals: number;
  /** These two are of the whole store, and missing while it cannot be read. */
  queue: Backlog | undefined;
  outbox: Backlog | undefined;
}
