// The work that keeps a gateway's disk bounded when it is left for months.

import { Coalesced } from "../base/coalesce.ts";
import { reportFault } from "../base/errors.ts";
import { CodexRefusedError } from "../codex/rpc.ts";
import { tidyEveryFolder } from "../files/attachment-folder.ts";
import type { Emit } from "../model/events.ts";
import { DAY_MS } from "../model/usage.ts";
import type { Engine } from "../turn/engine.ts";
import type { Context } from "./operation.ts";
import { deleteSession, erase } from "./sessions.ts";

export interface HousekeepingOptions
  extends Pick<Context, "config" | "store" | "bus" | "checkouts" | "replica" | "replicas" | "now"> {
  engine: Engine;
  emit: Emit;
}

const INTERVAL_MS = 600_000;

/** Returns the function that stops it. */
export function startHousekeeping(options: HousekeepingOptions): () => Promise<void> {
  const { config, store, bus, checkouts, engine, replica, now, emit } = options;
  const stopping = new AbortController();

  const isBusy = async (session: string): Promise<boolean> => (await options.replicas.work(session)).data.length > 0;
  const prune = async (): Promise<void> => {
    const { eventsDays, auditDays, turnsDays, checkoutsDays } = config.retention;
    const before = (days: number): number => Math.round(now() - days * DAY_MS);
    const cutoffs = { events: before(eventsDays), audit: before(auditDays), turns: before(turnsDays) };
    // A deletion that a stop or a crash cut short.
    const unpurged = await store.sessions.unpurged();
    for (const key of unpurged) await store.sessions.purge(key, stopping.signal);
    if (unpurged.length > 0) await erase(options);
    await store.retention.prune(cutoffs, stopping.signal);
    await store.files.expire(cutoffs.turns, stopping.signal);
    if (await store.files.purge(stopping.signal)) await erase(options);
    await tidyEveryFolder(options, now(), stopping.signal);
    await checkouts.expire(before(checkoutsDays), isBusy, stopping.signal);
    // Deleting a session takes its turns and audit rows too, so it waits until both have expired.
    for (;;) {
      const keys = await store.retention.transientSessions(Math.min(cutoffs.turns, cutoffs.audit));
      if (keys.length === 0) return;
      for (const key of keys) {
        if (stopping.signal.aborted) return;
        await deleteSession({ store, bus, checkouts }, key);
      }
      await erase(options);
    }
  };

  const reportUndeleted = reportFault(emit, "deleting a session's threads");
  const deleteOrphanedThreads = async (): Promise<void> => {
    for (const { id, codexId } of await store.threads.orphans(replica)) {
      if (stopping.signal.aborted) return;
      try {
        if (codexId !== null) await engine.deleteThread(codexId);
        await store.threads.delete(id);
      } catch (error) {
        // A refusal concerns this thread alone, which waits for the next round.
        if (!(error instanceof CodexRefusedError)) throw error;
        reportUndeleted(error);
      }
    }
  };

  const pruning = new Coalesced(async () => {
    await prune().catch(reportFault(emit, "pruning old rows"));
    void checkouts.emptyTrash();
  });
  const deleting = new Coalesced(() => deleteOrphanedThreads().catch(reportUndeleted));
  const run = (): void => {
    if (!stopping.signal.aborted) void Promise.all([pruning.request(), deleting.request()]);
  };
  const timer = setInterval(run, INTERVAL_MS).unref();
  const unsubscribe = bus.subscribe("orphans", () => void deleting.request());
  // Not sooner, or it would take a core from Codex's start.
  engine.started().then(run, run);

  return async () => {
    stopping.abort();
    clearInterval(timer);
    unsubscribe();
    await pruning.idle();
  };
}
