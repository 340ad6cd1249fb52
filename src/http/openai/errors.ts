import type { Failure } from "../failure.ts";

export function isOpenaiPath(path: string): boolean {
  return path === "/v1/chat/completions" || path.startsWith("/v1/models");
}

export function openaiError({ code, message, status }: Failure): object {
  return { error: { message, type: status >= 500 ? "server_error" : "invalid_request_error", param: null, code } };
}
