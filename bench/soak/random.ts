import { createHash } from "node:crypto";

/** Numbers that depend on the seed and the labels alone, so that no process's timing can change another's draws. */
export class Random {
  readonly #key: string;
  #draws = 0;

  constructor(...labels: (string | number)[]) {
    this.#key = labels.join("/");
  }

  below(limit: number): number {
    return (
      createHash("sha256")
        .update(`${this.#key}/${this.#draws++}`)
        .digest()
        .readUInt32BE() % limit
    );
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)] as T;
  }

  shuffled<T>(values: T[]): T[] {
    const ranked = values.map((value) => ({ value, rank: this.below(2 ** 32) }));
    return ranked.sort((a, b) => a.rank - b.rank).map(({ value }) => value);
  }
}
