import { setTimeout as sleep } from "node:timers/promises";

/** Reads until the value is good or the time is up, and gives the last value either way. */
export async function poll<T>(ms: number, read: () => Promise<T> | T, isGood: (value: T) => boolean): Promise<T> {
  for (const deadline = performance.now() + ms; ; await sleep(200)) {
    const value = await read();
    if (isGood(value) || performance.now() > deadline) return value;
  }
}

export function isEmpty(values: unknown[]): boolean {
  return values.length === 0;
}
