import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "vitest";
import { query } from "../store/postgres-server.ts";
import { eventually, sessionPath } from "../support/gateway.ts";
import type { Cluster } from "./cluster.ts";

const PACE_MS = 500;
const GIVE_UP_MS = 3000;

/** Callers that send turns and messages to the replicas in turn, as a load balancer would, whatever their state. */
export class Load {
  /** What was acknowledged, for each session and in order. */
  readonly acknowledged = new Map<string, { turns: string[]; messages: string[] }>();
  readonly #callers: Promise<void>[];
  #requests = 0;
  #stopped = false;

  constructor(
    private readonly cluster: Cluster,
    sessions: string[],
  ) {
    this.#callers = sessions.map((session) => this.#call(session));
  }

  async stop() {
    this.#stopped = true;
    await Promise.all(this.#callers);
  }

  /** Waits until every session has completed a turn that was sent after this call. */
  async progress() {
    const since = Date.now();
    const text = "select distinct session from turns where terminal_reason = 'completed' and created_at > $1";
    await eventually(async () => {
      const done = (await query(this.cluster.url, text, [since])).map(({ session }) => session);
      await sleep(PACE_MS);
      return [...this.acknowledged.keys()].every((session) => done.includes(session));
    }, 90_000);
  }

  async #call(session: string) {
    const own = { turns: [], messages: [] };
    this.acknowledged.set(session, own);
    for (let n = 0; !this.#stopped; await sleep(PACE_MS)) {
      // Two turns are open at a time, so that one always waits behind another.
      const earlier = own.turns.at(-2);
      if (earlier && (await this.#send("GET", `/v1/turns/${earlier}`))?.status !== "ended") continue;
      const name = `${session}-${n}`;
      const headers = { prefer: "respond-async", "idempotency-key": name };
      const turn = await this.#send("POST", sessionPath(session, "/turns"), { message: `ask ${name}` }, headers);
      if (!turn) continue;
      own.turns.push(turn.id);
      n++;
      const text = `note ${name}`;
      if (await this.#send("POST", sessionPath(session, "/messages"), { role: "user", text })) own.messages.push(text);
    }
  }

  async #send(method: string, path: string, body?: object, headers = {}) {
    const { replicas } = this.cluster;
    const response = await replicas[this.#requests++ % replicas.length]
      .request(method, path, { body, headers, signal: AbortSignal.timeout(GIVE_UP_MS) })
      .catch(() => undefined);
    if (!response || response.status === 503) return undefined;
    expect(response.status, JSON.stringify(response.body)).toBeLessThan(300);
    return response.body;
  }
}

/** Reads the database itself, once every turn has ended and been delivered. */
export async function checkHistory(cluster: Cluster, load: Load) {
  const read = (text: string) => query(cluster.url, text);
  const open = "select 1 from turns where status != 'ended' union select 1 from deliveries where status != 'delivered'";
  await eventually(async () => (await read(open)).length === 0, 90_000);
  const turns = await read("select * from turns order by seq");
  const entries = await read("select * from entries order by session, seq");

  for (const [session, acknowledged] of load.acknowledged) {
    const ids = turns.filter((turn) => turn.session === session).map(({ id }) => id);
    expect(ids.filter((id) => acknowledged.turns.includes(id))).toEqual(acknowledged.turns);
    const texts = entries.filter((entry) => entry.session === session).map(({ text }) => text);
    expect(texts.filter((text) => acknowledged.messages.includes(text))).toEqual(acknowledged.messages);
  }

  for (const [session, lane] of groupBySession(turns.filter((turn) => turn.started_at !== null))) {
    const times = lane.flatMap((turn) => [Number(turn.started_at), Number(turn.ended_at)]);
    expect(times, `no two turns of ${session} overlap`).toEqual(times.toSorted((a, b) => a - b));
    const words = lane.flatMap((turn) => [
      ...(turn.prompt_seq === null ? [] : [turn.message]),
      ...JSON.parse(turn.assistant_texts).slice(-1),
    ]);
    const stored = entries.filter((entry) => entry.session === session && entry.turn_id !== null);
    expect(stored.map(({ text }) => text)).toEqual(words);
  }

  for (const turn of turns) {
    const name = turn.message.replace("ask ", "");
    expect(["completed", "aborted", "gateway_restarted"], turn.prompt_error).toContain(turn.terminal_reason);
    if (turn.terminal_reason === "completed") expect(JSON.parse(turn.assistant_texts)).toEqual([`answer to ${name}`]);
    expect(cluster.asked.get(name) ?? 0, `${name} is run at most once`).toBeLessThanOrEqual(1);
    // A webhook may repeat, under one id.
    expect(new Set(cluster.webhooks.filter(({ turnId }) => turnId === turn.id).map(({ id }) => id)).size).toBe(1);
  }
}

function groupBySession(rows) {
  const sessions = new Set<string>(rows.map(({ session }) => session));
  return [...sessions].map((session) => [session, rows.filter((row) => row.session === session)]);
}
