import { readdirSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { codeMode, hang, type Step, say, shell } from "../../src/scripted-model/steps.ts";
import { eventually } from "../support/gateway.ts";
import { conversationOf, Site, serveSite, toolsThenAnswer } from "../support/site.ts";
import { bareCodex } from "../watchdog/bare-codex.ts";
import { rounds } from "../watchdog/support.ts";

const NEEDS_OPENAI = "requires_openai_auth = true";
const LOGIN = JSON.stringify({ auth_mode: "apikey", OPENAI_API_KEY: "sk-stored" });

test("not signed in is not ready, until there is a login", async () => {
  const site = await Site.create({ provider: NEEDS_OPENAI });
  const gateway = await site.serve({ ready: false });
  await eventually(async () => (await gateway.get("/readyz")).body.reason.includes("not signed in"));
  expect(await gateway.turn("s", "Hello")).toMatchObject({
    terminalReason: "startup_failed",
    promptError: expect.stringContaining("OPENAI_API_KEY"),
  });
  expect(site.requests).toEqual([]);

  site.write(".turnkeeper/codex/auth.json", LOGIN);
  await gateway.ready();
  await gateway.turn("s", "Again");
  expect(site.lastRequest.headers.authorization).toBe("Bearer sk-stored");
});

test("OPENAI_API_KEY signs in, is written nowhere, and leaves a stored login as it was", async () => {
  const { site, gateway } = await serveSite({
    provider: NEEDS_OPENAI,
    files: { ".turnkeeper/codex/auth.json": LOGIN },
    env: { OPENAI_API_KEY: "sk-from-the-environment" },
  });
  await gateway.turn("s", "Hello");
  await gateway.stop();
  expect(site.lastRequest.headers.authorization).toBe("Bearer sk-from-the-environment");
  expect(site.read(".turnkeeper/codex/auth.json")).toBe(LOGIN);
  const holding = readdirSync(site.dir, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => `${entry.parentPath}/${entry.name}`)
    .filter((path) => readFileSync(path).includes("sk-from-the-environment"));
  expect(holding).toEqual([]);
  expect(gateway.output).not.toContain("sk-from-the-environment");
});

test("a custom provider reads its key from the environment, of which the agent's shell sees nothing", async () => {
  const { site, gateway } = await serveSite({
    provider: 'env_key = "PROVIDER_KEY"',
    env: { PROVIDER_KEY: "private-provider", UNREMARKABLE: "private-plain" },
    files: { ".turnkeeper/note": "private-data" },
  });
  site.script = toolsThenAnswer(
    shell("env; cat /proc/*/environ"),
    shell(`cat ${site.path(".turnkeeper/note")} ${site.path(".turnkeeper/codex/config.toml")} ${site.configFile}`),
  );
  await gateway.turn("s", "Look around");

  expect(site.lastRequest.headers.authorization).toBe("Bearer private-provider");
  const [environment, files] = site.lastRequest.toolOutputs;
  expect(environment).toContain("PATH=");
  expect(environment).not.toMatch(/private-|TURNKEEPER_(?!CODEX_ID)/);
  expect(files?.match(/Permission denied|No such file/g)).toHaveLength(3);
  expect(JSON.stringify(site.lastRequest.body)).not.toContain("skills/.system");
});

test("a key that replaces the stored one is used, even by a turn that is running", async () => {
  const { site, gateway } = await serveSite({
    provider: NEEDS_OPENAI,
    files: { ".turnkeeper/codex/auth.json": LOGIN },
  });
  site.script = ({ headers }) => {
    if (site.requests.length === 1) site.write(".turnkeeper/codex/auth.json", LOGIN.replace("sk-stored", "sk-new"));
    const done = headers.authorization === "Bearer sk-new" || site.requests.length > 20;
    return [done ? say(`${headers.authorization}`) : shell("sleep 0.5")];
  };
  expect(await gateway.turn("s", "Go")).toMatchObject({ terminalReason: "completed", reply: "Bearer sk-new" });
  expect(site.requests[0]?.headers.authorization).toBe("Bearer sk-stored");
});

/** A turn that runs a tool, and whose second model call is under way when the key is replaced. */
async function replaceKeyDuringACall(later: Step[][], extra: object = {}) {
  const files = { ".turnkeeper/codex/auth.json": LOGIN };
  const { site, gateway } = await serveSite({ provider: NEEDS_OPENAI, files, defaultModel: true });
  const replaceKey = () => void site.write(".turnkeeper/codex/auth.json", LOGIN.replace("sk-stored", "sk-new"));
  site.script = rounds([appends("before")], [say("Halfway.", "commentary"), replaceKey, hang()], ...later);
  const turn = await gateway.submit("s", "Go", extra);
  await eventually(() => site.requests.length > 2);
  return { site, gateway, turn };
}

const appends = (word: string) => codeMode(`await tools.exec_command({ cmd: "echo ${word} >> log.txt" })`);

test("a turn whose model call Codex drops for a new key goes on from there, with its choices", async () => {
  const outputSchema = { type: "object", properties: {}, additionalProperties: false };
  const { site, gateway, turn } = await replaceKeyDuringACall([[appends("after")], [say("{}")]], { outputSchema });
  expect(await gateway.ended(turn)).toMatchObject({ terminalReason: "completed", reply: "{}" });
  expect(site.read("workspace/log.txt")).toBe("before\nafter\n");
  expect(site.lastRequest.headers.authorization).toBe("Bearer sk-new");
  expect(site.lastRequest.body).toMatchObject({ text: { format: { schema: outputSchema } } });
  expect(conversationOf(site.lastRequest)).toEqual(["Go", "Halfway."]);

  const commands = (await gateway.list(`/v1/turns/${turn.id}/items`)).filter(({ type }) => type === "command");
  expect(commands).toMatchObject(Array(2).fill({ status: "completed", subagent: null, late: false }));
  expect(await gateway.turn("s", "Again")).toMatchObject({ binding: { decision: "resume" } });
});

test("after a dropped model call, a turn can still be steered", async () => {
  const { site, gateway, turn } = await replaceKeyDuringACall([[say("Still here.", "commentary"), hang()]]);
  await gateway.submit("s", "Be brief", { ifBusy: "steer" });
  expect(await gateway.ended(turn)).toMatchObject({ terminalReason: "completed", reply: "Done." });
  expect(site.lastRequest.prompt).toContain("Be brief");
});

test("after a dropped model call, an abort stops the one that took its place", async () => {
  const hungUp = deferred();
  const { gateway, turn } = await replaceKeyDuringACall([[({ closed }) => closed.then(hungUp.resolve)]]);
  expect(await gateway.abort(turn)).toMatchObject({ terminalReason: "aborted" });
  await hungUp.promise;
});

test("a thread whose file ends at a dropped model call has missed the answer, and is replaced", async () => {
  const { site, gateway, turn } = await replaceKeyDuringACall([]);
  await gateway.ended(turn);
  await gateway.stop();
  const [file] = site.threadFiles();
  const text = site.read(file);
  site.write(file, text.slice(0, text.indexOf("\n", text.indexOf('"task_complete"')) + 1));
  expect(await (await site.serve()).turn("s", "Again")).toMatchObject({ binding: { decision: "rotate" } });
});

test("a request that a sign-in overtakes is asked again, so that a start never runs without Codex's configuration", async () => {
  const codex = await bareCodex(await Site.create({ provider: NEEDS_OPENAI }));
  onTestFinished(() => codex.stop());
  for (let round = 0; round < 30; round++) {
    const login = codex.request("account/login/start", { type: "apiKey", apiKey: `sk-${round}` });
    const [{ config }] = await Promise.all([codex.request("config/read", {}), login]);
    expect(config.model_provider).toBe("scripted");
  }
});

test("a thread starts, at whatever moment a sign-in overtakes it", async () => {
  const codex = await bareCodex(await Site.create({ provider: NEEDS_OPENAI }));
  onTestFinished(() => codex.stop());
  for (let ms = 0; ms < 40; ms++) {
    const login = sleep(ms).then(() => codex.request("account/login/start", { type: "apiKey", apiKey: `sk-${ms}` }));
    await expect(Promise.all([codex.thread(), login])).resolves.toBeDefined();
  }
});
