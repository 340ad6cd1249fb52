import type { MiddlewareHandler } from "hono";
import { bodyLimit } from "hono/body-limit";
import { Refusal } from "../base/errors.ts";
import type { Env } from "./api.ts";

const MAX_JSON_DEPTH = 64;
const IMPORT_PATH = /^\/v1\/sessions\/[^/]+\/import$/;

/** Bounds a JSON body before anything parses it. The import route streams its own, under its own limit. */
export function boundedJson(maxSize: number): MiddlewareHandler<Env> {
  const limit = bodyLimit({
    maxSize,
    onError: () => {
      throw new Refusal("too_large", `The body is larger than ${maxSize} bytes (limits.bodyBytes).`);
    },
  });
  return async (c, next) => {
    if (c.req.method === "GET" || c.req.method === "HEAD" || IMPORT_PATH.test(c.req.path)) return next();
    return limit(c, async () => {
      if (isTooDeep(await c.req.text())) {
        throw new Refusal("invalid_request", `The body is nested more than ${MAX_JSON_DEPTH} levels deep.`);
      }
      // `curl -d` calls every body a form, and the validator would then not read it.
      c.req.raw.headers.set("content-type", "application/json");
      await next();
    });
  };
}

function isTooDeep(json: string): boolean {
  let depth = 0;
  let inString = false;
  for (let index = 0; index < json.length; index++) {
    const character = json[index];
    if (character === '"') inString = !inString;
    else if (inString) index += character === "\\" ? 1 : 0;
    else if (character === "]" || character === "}") depth--;
    else if ((character === "[" || character === "{") && ++depth > MAX_JSON_DEPTH) return true;
  }
  return false;
}
