/** One line of the report. */
export interface Row {
  measure: string;
  unit: string;
  value: number;
  /** What `value` is set against. Without one, the target bounds the value itself and not their ratio. */
  yardstick?: number;
  /** A row with none only explains another. */
  target?: { atMost: number } | { atLeast: number };
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const [low, high] = [sorted[Math.floor((sorted.length - 1) / 2)], sorted[Math.floor(sorted.length / 2)]];
  if (low === undefined || high === undefined) throw new Error("Nothing was measured.");
  return (low + high) / 2;
}

export async function timed(work: () => Promise<unknown>): Promise<number> {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

export type Sample = (round: number) => Promise<number>;

/** Gives each side's median. They take turns, and turns at going first, so that noise falls on all alike. */
export async function interleave(rounds: number, samples: Sample[]): Promise<number[]> {
  const sides = samples.map((sample) => ({ sample, values: [] as number[] }));
  for (let round = 0; round < rounds; round++) {
    const first = round % sides.length;
    for (const { sample, values } of [...sides.slice(first), ...sides.slice(0, first)])
      values.push(await sample(round));
  }
  return sides.map(({ values }) => median(values));
}

export async function compare(
  rounds: number,
  ours: Sample,
  theirs: Sample,
): Promise<{ value: number; yardstick: number }> {
  const [value = 0, yardstick = 0] = await interleave(rounds, [ours, theirs]);
  return { value, yardstick };
}
