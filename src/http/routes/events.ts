import type { Api, Services } from "../api.ts";

export function eventRoutes(_api: Api, _services: Services): void {}
