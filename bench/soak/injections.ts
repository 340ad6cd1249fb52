import type { Fault } from "./plan.ts";

export interface Injection {
  fault: Fault;
  n: number;
}

/** The faults that really happened. Each is noted where it takes effect, never where it is planned. */
export class Injections {
  readonly all: Injection[] = [];

  note(fault: Fault, n: number): void {
    this.all.push({ fault, n });
  }
}
