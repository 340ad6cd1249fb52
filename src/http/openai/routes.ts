import type { Api, Services } from "../api.ts";

export function openaiRoutes(_api: Api, _services: Services): void {}
