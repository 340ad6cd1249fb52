import { kindsNamed } from "../../../src/store/feed-kinds.ts";

export interface Counts {
  edges: string[];
  counts: Record<string, number[]>;
}

/** For each bucket, how many events had one of the kinds that `name` stands for. */
export function seriesOf({ edges, counts }: Counts, name: string): number[] {
  const kinds = kindsNamed(name);
  return edges.slice(1).map((_, bucket) => sum(kinds.map((kind) => counts[kind]?.[bucket] ?? 0)));
}

export function totalOf(counts: Counts, name: string): number {
  return sum(seriesOf(counts, name));
}

export function sum(numbers: number[]): number {
  return numbers.reduce((total, each) => total + each, 0);
}
