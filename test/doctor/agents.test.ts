import { readdirSync, statSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { expect, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { loadConfig } from "../../src/config/load.ts";
import type { Check } from "../../src/doctor/check.ts";
import { checkInstallation } from "../../src/doctor/installation.ts";
import { codeMode, hang, refuse, say, shell, waitFor } from "../../src/scripted-model/steps.ts";
import { chatGptSite } from "../support/chatgpt.ts";
import { eventually } from "../support/gateway.ts";
import { method, proxiedSite } from "../support/proxy.ts";
import { Site, serveSite } from "../support/site.ts";

/** The checks of the operator's own installation, without the proofs that follow them. */
async function examine(site: Site, prompt = false) {
  const checkup = { config: loadConfig(site.configFile), env: site.env, interrupt: new AbortController().signal };
  const checks: Record<string, Check> = {};
  for await (const check of checkInstallation({ ...checkup, prompt })) checks[check.name] = check;
  return checks;
}

const PROTECTED = ["AGENTS.md", "AGENTS.override.md", "MEMORY.md", "memory/notes.md"];
const failed = (detail: RegExp) => ({ status: "fail", detail: expect.stringMatching(detail) });
const threadFiles = (site: Site) =>
  readdirSync(site.path(".turnkeeper/codex"), { recursive: true }).filter((name) => /rollout-/.test(String(name)));

function storedThreads(site: Site) {
  const file = readdirSync(site.path(".turnkeeper/codex")).find((name) => /^state_\d+\.sqlite$/.test(name));
  const state = new Sqlite(site.path(`.turnkeeper/codex/${file}`), { readonly: true });
  const ids = state.prepare("select id from threads").pluck().all();
  state.close();
  return ids;
}

test("it starts each agent's thread with what that agent's turn sends, and calls no model", async () => {
  const agents = {
    main: { instructions: "Be brief.", escalation: "ask", env: { CI: "1" } },
    reader: { sandbox: "read-only", model: "gpt-5.5" },
    free: { sandbox: "danger-full-access" },
  };
  const plugin = `export default { name: "p", afterToolCall() {}, tools: [{ name: "look", description: "Looks.", execute() {} }] };`;
  const { site, proxy } = await proxiedSite([], {
    config: { agents, plugins: ["./plugin.mjs"] },
    files: { "plugin.mjs": plugin, ...Object.fromEntries(PROTECTED.map((name) => [`workspace/${name}`, "Text."])) },
  });
  const workspace = () => readdirSync(site.path("workspace"), { recursive: true }).sort();
  const before = workspace();
  const checks = await examine(site);
  for (const id of Object.keys(agents)) expect(checks[`agent:${id}`]).toMatchObject({ status: "pass" });
  expect(site.requests).toEqual([]);
  expect(threadFiles(site)).toEqual([]);
  expect(storedThreads(site)).toEqual([]);
  expect(workspace()).toEqual(before);

  const gateway = await site.serve();
  for (const agent of Object.keys(agents)) await gateway.turn(agent, "Hello", { agent });
  const starts = proxy
    .messages("gateway", "thread/start")
    .filter(({ params }) => !params.ephemeral)
    .map(({ params }) =>
      JSON.stringify(params).replace(/:\d+\/mcp\/\w+|Bearer \w+|CODEX_ID":"[\w-]+|[^"]+(?=\/scratch)/g, ""),
    );
  expect(starts).toHaveLength(6);
  expect(starts.slice(0, 3)).toEqual(starts.slice(3));
});

test("it names no absent file to Codex, whose sandboxes would race to make and remove it", async () => {
  const { site, proxy } = await proxiedSite([], { files: { "workspace/MEMORY.md": "Text." } });
  expect(await examine(site)).toMatchObject({ "agent:main": { status: "pass" } });
  const { params } = proxy.messages("gateway", "thread/start").at(-1);
  expect(JSON.stringify(params).match(/(?<=\/workspace\/)[^"]+/g)).toEqual(["MEMORY.md"]);
  expect(readdirSync(site.path("workspace"))).toEqual(["MEMORY.md"]);
});

test("an agent whose thread Codex refuses fails, and is sent no prompt", async () => {
  const rule = { match: `${method("thread/start")}.*Broken`, refuse: { code: -32600, message: "no such profile" } };
  const { site } = await proxiedSite([{ from: "gateway", ...rule }], {
    config: { agents: { broken: { instructions: "Broken", model: "gpt-5.6-sol" }, main: { model: "gpt-5.5" } } },
  });
  expect(await examine(site, true)).toMatchObject({
    "agent:broken": failed(/no such profile/),
    "agent:main": { status: "pass" },
    "prompt:gpt-5.5": { status: "pass" },
  });
  expect(site.requests).toHaveLength(1);
});

test("under a ChatGPT login, the default model answers", async () => {
  const { site } = await chatGptSite({ defaultModel: true });
  const checks = Object.values(await examine(site, true));
  expect(checks.filter(({ status }) => status === "fail")).toEqual([]);
  expect(checks.slice(-2)).toMatchObject([
    { name: "agent:main", status: "pass" },
    { name: `prompt:${site.lastRequest.body.model}`, status: "pass" },
  ]);
  expect(site.lastRequest.headers["chatgpt-account-id"]).toBeDefined();
});

test("under a ChatGPT login, the prompt fails on a thread that names no default permissions", async () => {
  const { site } = await chatGptSite();
  const proxied = await proxiedSite([
    { from: "gateway", match: "default_permissions", replace: ['"default_permissions":"\\w+",', ""] },
  ]);
  site.configure(proxied.proxy.config);
  // Codex opens the thread, and fails only when it comes to call the model.
  expect((await examine(site, true))["prompt:gpt-5.5"]).toMatchObject(failed(/workspace requirements/));
});

test("each model gets one prompt, and its failure comes with advice", async () => {
  const names = ["good", "locked", "mute", "slow"];
  const agents = { ...Object.fromEntries(names.map((model) => [model, { model }])), twin: { model: "good" } };
  const site = await Site.create({
    config: { agents, watchdog: { progressIdleMs: 8000 } },
    provider: "request_max_retries = 0\nstream_max_retries = 0",
    script: ({ body: { model } }) => ({ good: [say("OK")], locked: [refuse(401)], mute: [], slow: [hang()] })[model],
  });
  expect(await examine(site, true)).toMatchObject({
    "prompt:good": { status: "pass" },
    "prompt:locked": failed(/refused the credentials.*Scripted HTTP 401/),
    "prompt:mute": { status: "warn" },
    "prompt:slow": failed(/watchdog.progressIdleMs/),
  });
  expect(site.requests.map(({ body }) => body.model)).toEqual(names);
  expect(storedThreads(site)).toEqual([]);
  expect(threadFiles(site)).toEqual([]);
});

test.for(["mcp", "command"])(
  "beside a running turn over %s, a prompt runs no tool and leaves the gateway's files alone",
  async (transport) => {
    const examined = deferred();
    const { site, gateway } = await serveSite({
      config: { relay: { transport }, agents: { main: { model: "gpt-5.5" }, scripts: { model: "gpt-5.6-sol" } } },
      script: ({ body: { model }, prompt, toolOutputs }) => {
        if (prompt === "Work")
          return toolOutputs.length > 0 ? [say("Done.")] : [waitFor(examined.promise), shell("echo > worked")];
        const cmd = "echo > ran";
        return [model === "gpt-5.5" ? shell(cmd) : codeMode(`await tools.exec_command({ cmd: "${cmd}" })`)];
      },
    });
    const turn = gateway.turn("chat", "Work");
    await eventually(() => site.requests.length > 0);
    const files = () => ({
      placeholders: readdirSync(site.path("workspace")).map((name) => [
        name,
        statSync(site.path(`workspace/${name}`)).ino,
      ]),
      bridge: transport === "command" && site.read(".turnkeeper/bridge.json"),
      threads: threadFiles(site),
    });
    const before = files();
    expect(site.has("workspace/MEMORY.md")).toBe(true);

    const prompts = Object.values(await examine(site, true)).filter(({ name }) => name.startsWith("prompt:"));
    expect(prompts.map(({ detail }) => detail)).toEqual(Array(2).fill(expect.stringContaining("was denied")));
    expect(site.has("workspace/ran")).toBe(false);
    expect(files()).toEqual(before);

    examined.resolve();
    expect((await turn).terminalReason).toBe("completed");
    expect(site.has("workspace/worked")).toBe(true);
    expect(await gateway.list("/v1/audit")).toHaveLength(1);
  },
);
