import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { sharedGateway } from "../support/shared.ts";
import { Site, TOKEN } from "../support/site.ts";

const TOKENS = { read: "secret-of-read", run: "secret-of-run", admin: TOKEN };
const shared = sharedGateway({
  config: { telemetry: { logLevel: "debug" } },
  env: { TURNKEEPER_READ_TOKEN: TOKENS.read, TURNKEEPER_RUN_TOKEN: TOKENS.run },
});

async function operations() {
  const { paths } = (await shared.gateway.get("/openapi.json", { token: "" })).body;
  return Object.entries<Record<string, { security?: { bearer: string[] }[] }>>(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, { security }]) => ({
      name: `${method.toUpperCase()} ${path}`,
      role: security?.[0]?.bearer[0],
    })),
  );
}

test("only the probes and the metrics are open, reading needs no more than read, and these need admin", async () => {
  const all = await operations();
  const having = (role?: string) => all.filter((operation) => operation.role === role).map(({ name }) => name);
  expect(having(undefined).sort()).toEqual(["GET /healthz", "GET /metrics", "GET /readyz"]);
  expect(having("read")).toEqual(all.map(({ name }) => name).filter((name) => name.startsWith("GET /v1/")));
  expect(having("admin")).toEqual(
    expect.arrayContaining([
      "DELETE /v1/sessions/{key}",
      "PATCH /v1/sessions/{key}/messages/{seq}",
      "DELETE /v1/sessions/{key}/messages/{seq}",
      "POST /v1/approvals/{id}",
    ]),
  );
});

test("every route admits the role that it documents and those above it, and no other", async () => {
  const roles = Object.keys(TOKENS);
  for (const { name, role } of (await operations()).filter((operation) => operation.role)) {
    const [method = "", path = ""] = name.replace(/\{\w+\}/g, "1").split(" ");
    const statusWith = async (token: string) => {
      const response = await shared.gateway.fetch(method, path, { token });
      await response.body?.cancel();
      return [401, 403].includes(response.status) ? response.status : "admitted";
    };
    const statuses = [];
    for (const token of ["", `${TOKEN}x`, ...Object.values(TOKENS)]) statuses.push(await statusWith(token));
    const expected = roles.map((_, rank) => (rank >= roles.indexOf(role ?? "") ? "admitted" : 403));
    expect({ name, statuses }).toEqual({ name, statuses: [401, 401, ...expected] });
  }
  for (const token of Object.values(TOKENS)) expect(shared.gateway.output).not.toContain(token);
});

test("a token in the URL is no token", async () => {
  expect((await shared.gateway.get(`/v1/turns?token=${TOKEN}&access_token=${TOKEN}`, { token: "" })).status).toBe(401);
});

test.for(["/", "/v1/turns", "/nothing"])("%s is sent with a strict content security policy", async (path) => {
  const policy = (await shared.gateway.get(path)).headers.get("content-security-policy");
  expect(policy).toMatch(/^default-src 'none'; script-src 'self';.*frame-ancestors 'none'$/);
  expect(policy).not.toMatch(/unsafe|\*/);
});

test("with none given, a token is made at first start, kept private, and used again", async () => {
  const site = await Site.create();
  const env = { TURNKEEPER_TOKEN: "" };
  const first = await site.serve({ env, ready: false });
  const token = site.read(".turnkeeper/token").trim();
  expect(statSync(site.path(".turnkeeper/token")).mode & 0o777).toBe(0o600);
  expect((await first.get("/v1/turns", { token: "" })).status).toBe(401);
  expect(first.output).not.toContain(token);
  await first.stop();
  expect((await (await site.serve({ env, ready: false })).get("/v1/turns", { token })).status).toBe(200);
});

test("one token for two roles is refused", async () => {
  const site = await Site.create();
  const result = await site.cli(["serve"], { env: { TURNKEEPER_READ_TOKEN: TOKEN } });
  expect(result).toMatchObject({ code: 1, stderr: expect.stringContaining("Give each role its own token") });
});
