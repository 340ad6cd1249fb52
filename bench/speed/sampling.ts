/** One line of the report. */
export interface Row {
  measure: string;
  unit: string;
  value: number;
  /** What `value` is set against. Without one, the target bounds the value itself and not their ratio. */
  yardstick?: number;
  target: { atMost: number } | { atLeast: number };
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

type Sample = (round: number) => Promise<number>;

/** Samples both sides in turn, changing which goes first, so that the machine's noise falls on both alike. */
export async function interleave(
  rounds: number,
  ours: Sample,
  theirs: Sample,
): Promise<{ value: number; yardstick: number }> {
  const sides = [ours, theirs].map((sample) => ({ sample, values: [] as number[] }));
  for (let round = 0; round < rounds; round++) {
    for (const { sample, values } of round % 2 === 0 ? sides : sides.toReversed()) values.push(await sample(round));
  }
  const [value = 0, yardstick = 0] = sides.map(({ values }) => median(values));
  return { value, yardstick };
}
