import type { Api, Services } from "../api.ts";

export function transcriptRoutes(_api: Api, _services: Services): void {}
