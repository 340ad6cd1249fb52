import type { Api, Services } from "../api.ts";

export function dashboardRoutes(_api: Api, _services: Services): void {}
