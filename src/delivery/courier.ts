import type { Config } from "../config/schema.ts";
import type { Emit } from "../events.ts";
import type { Store } from "../store/store.ts";

export interface CourierOptions {
  webhook: NonNullable<Config["delivery"]["webhook"]>;
  env: NodeJS.ProcessEnv;
  store: Store;
  emit: Emit;
}

export interface Courier {
  close(): Promise<void>;
}

export function startCourier(_options: CourierOptions): Courier {
  throw new Error("Webhook delivery is not available yet.");
}
