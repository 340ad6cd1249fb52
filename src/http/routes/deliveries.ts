import type { Api, Services } from "../api.ts";

export function deliveryRoutes(_api: Api, _services: Services): void {}
