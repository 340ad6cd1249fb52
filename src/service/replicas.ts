// Relays and running work live in memory, so each replica is asked for them, and no turn pays for storing them.
import { randomUUID } from "node:crypto";
import { deferred, within } from "../base/async.ts";
import type { Bus } from "../base/bus.ts";
import { messageOf } from "../base/errors.ts";
import type { Checkouts } from "../checkout/checkouts.ts";
import type { Config } from "../config/schema.ts";
import { AttachmentFolder } from "../files/attachment-folder.ts";
import type { RelayView } from "../model/relay.ts";
import type { ReplicaQuestion } from "../model/topics.ts";
import type { Work } from "../model/work.ts";
import type { Store } from "../store/store.ts";
import type { Engine } from "../turn/engine.ts";

export interface Gathered<Row> {
  data: (Row & { replica: string })[];
  /** Replicas that hold a lease and did not answer. */
  unreachable?: string[];
}

const ANSWER_MS = 2000;
const STOP_MS = 30_000;

/** Asks the engine of every replica, this one included, and answers for this one. */
export class Replicas {
  readonly close: () => void;

  constructor(
    private readonly options: {
      config: Config;
      store: Store;
      bus: Bus;
      engine: Engine;
      checkouts: Checkouts;
      replica: string;
    },
  ) {
    const { bus, replica } = options;
    this.close = bus.subscribe("question", async (question) => {
      const answer = await this.#answer(question).catch((error) => ({ error: messageOf(error) }));
      bus.publish(`answer:${question.id}`, { replica, answer });
    });
  }

  relays(): Promise<Gathered<RelayView>> {
    return this.#ask({ about: "relays" });
  }

  work(session: string): Promise<Gathered<Work>> {
    return this.#ask({ about: "work", session });
  }

  /** Stops what ended turns have left running. Gives the replicas that seem dead, which are told but not waited for. */
  async stopWork(session: string, turnId?: string): Promise<string[] | undefined> {
    const dead = (await this.work(session)).unreachable;
    const late = (await this.#ask({ about: "stopWork", session, turnId }, STOP_MS, dead)).unreachable;
    if (late) throw new Error(`Work did not stop within ${STOP_MS / 1000} s on ${late.join(", ")}.`);
    return dead;
  }

  /** For a deleted session. It reaches the files of replicas that share no volume. What takes longer goes on. */
  async removeFiles(session: string, checkoutIds: string[]): Promise<void> {
    await this.#ask({ about: "removeFiles", session, checkoutIds });
  }

  /** Removes every replica's copies of the session's deleted attachments. One that is away does so when it is back. */
  async removeAttachments(session: string): Promise<void> {
    await this.#ask({ about: "removeAttachments", session });
  }

  async #answer(question: ReplicaQuestion): Promise<object[]> {
    const { engine, checkouts } = this.options;
    if (question.about === "removeFiles")
      await checkouts.discard(question.session, question.checkoutIds).then(() => checkouts.emptyTrash());
    if (question.about === "removeAttachments") await new AttachmentFolder(this.options, question.session).tidy();
    if (question.about === "relays") return engine.relays();
    if (question.about === "stopWork") await engine.stopWork(question.session, question.turnId);
    return question.about === "work" ? engine.work(question.session) : [];
  }

  async #ask<Row>(question: ReplicaQuestion, waitMs = ANSWER_MS, dead: string[] = []): Promise<Gathered<Row>> {
    const { store, bus, replica: self } = this.options;
    const silent = new Set([self, ...(await store.leases.replicas())].filter((replica) => !dead.includes(replica)));
    const data: Gathered<Row>["data"] = [];
    const answered = deferred();
    const id = randomUUID();
    const unsubscribe = bus.subscribe(`answer:${id}`, ({ replica, answer }) => {
      if ("error" in answer)
        return answered.reject(new Error(`${question.about} failed on ${replica}: ${answer.error}`));
      for (const row of answer) data.push({ ...(row as Row), replica });
      silent.delete(replica);
      if (silent.size === 0) answered.resolve();
    });
    bus.publish("question", { ...question, id });
    await within(waitMs, answered.promise).finally(unsubscribe);
    data.sort((a, b) => a.replica.localeCompare(b.replica));
    return { data, unreachable: silent.size > 0 ? [...silent] : undefined };
  }
}
