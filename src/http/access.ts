import type { MiddlewareHandler } from "hono";
import { Refusal } from "../base/errors.ts";
import type { Env } from "./api.ts";
import { ACCESS_ROLES, type AccessRole, type Tokens } from "./tokens.ts";

export function authenticate(tokens: Tokens): MiddlewareHandler<Env> {
  return async (c, next) => {
    const role = tokens.roleOf(c.req.header("authorization"));
    if (!role) throw new Refusal("unauthorized", "Send a valid token as `Authorization: Bearer TOKEN`.");
    c.set("role", role);
    await next();
  };
}

interface Guard {
  security: { bearer: string[] }[];
  middleware: [MiddlewareHandler<Env>];
}

/** Spread into a route: the least role that may use it, enforced and documented. */
export function needs(role: AccessRole): Guard {
  const check: MiddlewareHandler<Env> = async (c, next) => {
    if (ACCESS_ROLES.indexOf(c.get("role")) < ACCESS_ROLES.indexOf(role)) {
      throw new Refusal("forbidden", `This needs the ${role} token, and the request has the ${c.get("role")} token.`);
    }
    await next();
  };
  return { security: [{ bearer: [role] }], middleware: [check] };
}
