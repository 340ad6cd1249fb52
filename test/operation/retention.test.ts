import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { hang, shell } from "../../src/scripted-model/steps.ts";
import { eventually, sessionPath } from "../support/gateway.ts";
import { freePort } from "../support/ports.ts";
import { proxiedSite } from "../support/proxy.ts";
import { type Site, serveSite, toolsThenAnswer } from "../support/site.ts";

function sessionsIn(site: Site, table: string) {
  const store = new Sqlite(site.path(".turnkeeper/turnkeeper.db"));
  const sessions = store
    .prepare(`select distinct session from ${table} where session is not null order by 1`)
    .pluck()
    .all();
  store.close();
  return sessions;
}

test("events, audit rows and finished turns go after their own retention, and transcripts stay", async () => {
  const { site, gateway } = await serveSite({ script: toolsThenAnswer(shell("true")) });
  for (const days of ["1", "10", "40", "100"]) await gateway.turn(days, "Go");
  await gateway.stop();
  const store = new Sqlite(site.path(".turnkeeper/turnkeeper.db"));
  for (const [table, column] of [
    ["events", "at"],
    ["audit", "at"],
    ["turns", "ended_at"],
  ]) {
    store.exec(`update ${table} set ${column} = ${column} - session * 86400000 where session is not null`);
  }
  store.close();

  await site.serve();
  await expect
    .poll(() => ["events", "turns", "audit", "entries"].map((table) => sessionsIn(site, table)))
    .toEqual([["1"], ["1", "10"], ["1", "10", "40"], ["1", "10", "100", "40"]]);
});

test("a session made for one request goes once its turns and audit rows have, and a named one stays", async () => {
  const { site, gateway } = await serveSite();
  const complete = (headers = {}) =>
    gateway.post("/v1/chat/completions", { messages: [{ role: "user", content: "Hi" }] }, { headers });
  await complete();
  await complete({ "x-session-key": "openai:named" });
  await gateway.stop();
  const store = new Sqlite(site.path(".turnkeeper/turnkeeper.db"));
  store.exec("update sessions set updated_at = updated_at - 91 * 86400000").close();
  expect(sessionsIn(site, "entries")).toHaveLength(2);

  await site.serve();
  await expect.poll(() => sessionsIn(site, "entries")).toEqual(["openai:named"]);
});

test("a session made for one request stays while its turn or its delivery waits, and holds up no other", async () => {
  const env = { TURNKEEPER_WEBHOOK_SECRET: `whsec_${Buffer.alloc(32, 1).toString("base64")}` };
  const config = { delivery: { webhook: { url: `http://127.0.0.1:${await freePort()}/` } } };
  const { site, gateway } = await serveSite({ config, env });
  const complete = (content: string) => gateway.post("/v1/chat/completions", { messages: [{ role: "user", content }] });
  for (const content of ["undelivered", "waiting", "done"]) await complete(content);
  const [, waiting, undelivered] = await gateway.list("/v1/turns");
  await gateway.kill();
  const store = new Sqlite(site.path(".turnkeeper/turnkeeper.db"));
  store.exec(`
    update turns set ended_at = 0;
    update turns set status = 'queued', ended_at = null where message = 'waiting';
    update sessions set updated_at = (select seq from turns where session = key);
    update deliveries set status = 'delivered' where turn_id != '${undelivered.id}'`);
  store.close();

  const next = await site.serve({ env });
  await expect.poll(() => sessionsIn(site, "entries")).toEqual([waiting.session, undelivered.session].sort());
  expect(next.logs.filter(({ msg }) => msg === "fault")).toEqual([]);
});

test("a thread that Codex will not delete does not keep the others on disk", async () => {
  const { site, proxy } = await proxiedSite();
  const gateway = await site.serve();
  for (const session of ["stuck", "other"]) await gateway.turn(session, "Go");
  const [stuck, other] = await Promise.all(
    ["stuck", "other"].map(async (session) => (await gateway.get(sessionPath(session))).body.thread.id),
  );
  const refuse = { code: -32603, message: "Permission denied" };
  proxy.setRules([{ from: "gateway", match: `thread/delete.*${stuck}`, refuse }]);

  for (const session of ["stuck", "other"]) await gateway.request("DELETE", sessionPath(session));
  const deleted = () => proxy.messages("gateway", "thread/delete").map(({ params }) => params.threadId);
  await expect.poll(deleted, { timeout: 5000 }).toContain(other);
  await expect.poll(() => gateway.output).toContain("Permission denied");
});

test("deleting a session deletes its rows and every Codex thread that it had, and no other's", async () => {
  const { site, gateway } = await serveSite({ script: toolsThenAnswer(shell("true")) });
  await gateway.turn("kept", "Go");
  const kept = site.threadFiles();
  await gateway.turn("doomed", "Go");
  await gateway.post(sessionPath("doomed", "/rebind"));
  site.script = () => [hang()];
  const running = await gateway.submit("doomed", "Again");
  await eventually(() => site.lastRequest.prompt.endsWith("Again"));
  expect(site.threadFiles()).toHaveLength(3);
  expect((await gateway.request("DELETE", sessionPath("doomed"))).status).toBe(409);

  await gateway.abort(running);
  expect((await gateway.request("DELETE", sessionPath("doomed"))).status).toBe(204);
  await expect.poll(() => site.threadFiles()).toEqual(kept);
  expect((await gateway.get(sessionPath("doomed"))).status).toBe(404);
  await gateway.stop();
  for (const table of ["entries", "turns", "audit", "threads", "events"]) {
    expect({ table, sessions: sessionsIn(site, table) }).toEqual({ table, sessions: ["kept"] });
  }
});
