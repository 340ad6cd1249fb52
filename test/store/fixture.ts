import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import type { Claim } from "../../src/store/claims.ts";
import { openDatabase } from "../../src/store/open.ts";
import { createStore } from "../../src/store/store.ts";

export const ALL = { limit: 1000, order: "asc" } as const;
export const LIMITS = { queuedTurns: 1000, queuedTurnsPerSession: 100 };
export const COMPLETED = { reason: "completed", promptError: null } as const;

export type Fixture = Awaited<ReturnType<typeof openFixture>>;

/** A store, on SQLite unless a URL is given, as one replica with a lease uses it. It is closed when the test ends. */
export async function openFixture(url?: string, replica = "a") {
  const dataDir = mkdtempSync(join(tmpdir(), "turnkeeper-store-"));
  const database = await openDatabase({ dataDir, database: url });
  const store = createStore(database, true);
  onTestFinished(async () => {
    await store.close();
    rmSync(dataDir, { recursive: true });
  });
  const fence = await store.leases.acquire(replica, 10);

  const enqueue = async (session: string, message = "Hello", extra = {}, limits = LIMITS) => {
    const trace = { traceId: "1".repeat(32), spanId: "2".repeat(16), parentSpanId: null, sampled: true };
    return (await store.turns.enqueue({ id: randomUUID(), session, agent: "main", trace, message, ...extra }, limits))
      .turn;
  };
  const claim = (extra = {}) => store.claims.claim({ replica, fence, limit: 10, ...extra });
  /** Passes the binding check, on the session's thread or a new one. */
  const admit = (claimed: Claim) =>
    store.bindings.check(claimed, async (session) => {
      const thread =
        (await session.thread()) ?? (await session.createThread({ agent: "main", fingerprint: "f" }, null));
      await session.admit(thread, { decision: "fresh", projected: 0, omitted: 0 });
      return thread;
    });
  const start = async (session: string, message?: string) => {
    await enqueue(session, message);
    const [claimed] = await claim({ onlySession: session });
    await admit(claimed);
    return claimed;
  };
  const finish = async (claimed: Claim, reply = "Hi") =>
    (await store.endings.finish(claimed, { ...COMPLETED, assistantTexts: [reply], thread: { input: "received" } }))
      .turn;

  return {
    dataDir,
    database,
    store,
    fence,
    enqueue,
    claim,
    admit,
    start,
    finish,
    converse: async (session: string, message?: string, reply?: string) => finish(await start(session, message), reply),
    texts: async (session: string) => (await store.transcript.list(session, ALL)).data.map(({ text }) => text),
    recover: async () => {
      const turns = [];
      for await (const { turn } of store.endings.recover()) turns.push(turn);
      return turns;
    },
    /** Sets how long the lease has left. */
    leaveLease: async (ms: number) => {
      const { now } = await database.db.selectNoFrom(database.now.as("now")).executeTakeFirstOrThrow();
      await database.db
        .updateTable("leases")
        .set({ expires_at: now + ms })
        .where("fence", "=", fence)
        .execute();
    },
  };
}

export function toolCall(session: string, turnId: string) {
  const call = { toolCallId: "call", toolName: "exec", params: { command: "ls" } };
  return { ...call, session, turnId, rule: "rule", reason: "reason", late: false };
}
