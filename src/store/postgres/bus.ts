import { Bus, type Topic, type Topics } from "../bus.ts";
import { Audience, WATCH_MS } from "./audience.ts";
import { EVERYONE, Link } from "./link.ts";

type Message = [topic: Topic, message: unknown] | [topic: "watch", topics: Topic[]];

/** The bus across replicas, on LISTEN and NOTIFY. A turn's updates go only to the replicas that stream it. */
export class PostgresBus extends Bus {
  readonly #link: Link<Message>;
  readonly #audience = new Audience();
  #timer: NodeJS.Timeout | undefined;

  constructor(url: string) {
    super();
    this.#link = new Link(url, (message, sender) => this.#receive(message, sender));
  }

  async start(): Promise<void> {
    await this.#link.check();
    this.#timer = setInterval(() => this.#tick(), WATCH_MS).unref();
  }

  override publish<T extends Topic>(topic: T, message: Topics[T]): void {
    const recipients = isStream(topic) ? this.#audience.publish(topic, message, performance.now()) : [EVERYONE];
    for (const to of recipients) this.#link.send(to, [topic, message]);
    this.deliver(topic, message);
  }

  override subscribe<T extends Topic>(topic: T, listener: (message: Topics[T]) => void): () => void {
    if (isStream(topic)) this.#link.send(EVERYONE, ["watch", [topic]]);
    return super.subscribe(topic, listener);
  }

  /** Sends what is waiting first. */
  close(): Promise<void> {
    clearInterval(this.#timer);
    return this.#link.close();
  }

  #tick(): void {
    this.#audience.expire(performance.now());
    const watched = this.topics.filter(isStream);
    if (watched.length > 0) this.#link.send(EVERYONE, ["watch", watched]);
    void this.#link.check();
  }

  #receive([topic, message]: Message, sender: string): void {
    if (topic !== "watch") {
      this.deliver(topic, message);
      return;
    }
    for (const watched of message) {
      const missed = this.#audience.watch(watched, sender, performance.now());
      for (const update of missed) this.#link.send(sender, [watched, update]);
    }
  }
}

function isStream(topic: Topic): boolean {
  return topic.startsWith("update:");
}
