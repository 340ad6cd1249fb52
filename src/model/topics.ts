export type ReplicaQuestion =
  | { about: "relays" }
  | { about: "work" | "stopWork"; session: string; turnId?: string }
  | { about: "removeAttachments"; session: string }
  | { about: "removeFiles"; session: string; checkoutIds: string[] };

export interface Topics {
  /** A turn may be ready to claim. */
  queue: null;
  /** The id of a running turn that a caller wants stopped. */
  abort: string;
  outbox: null;
  feed: null;
  /** A session was deleted, and left threads to delete. */
  orphans: null;
  /** Every replica is asked to answer on `answer:ID`. */
  question: ReplicaQuestion & { id: string };
  [question: `answer:${string}`]: { replica: string; answer: object[] | { error: string } };
  [turn: `ended:${string}`]: null;
  /** The turn's stream has grown, or ended. */
  [turn: `stream:${string}`]: null;
  /** A message has been steered into the turn. */
  [turn: `steer:${string}`]: null;
  /** Codex has accepted the steered message, or it has become a turn of its own. */
  [steer: `steered:${string}`]: null;
  [approval: `approval:${string}`]: null;
}

export type Topic = keyof Topics;
