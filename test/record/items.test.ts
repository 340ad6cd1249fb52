// The record, from the real Codex on its default model.
import { describe, expect, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { callTool, codeMode, hang, item, patch, say, shell, spawnAgent } from "../../src/scripted-model/steps.ts";
import { eventually, sessionPath } from "../support/gateway.ts";
import { sharedGateway } from "../support/shared.ts";
import { serveSite } from "../support/site.ts";
import { allEvents, serverEvents } from "../support/sse.ts";
import { rounds } from "../watchdog/support.ts";

const rules = [{ id: "no-mkdir", command: ["mkdir"], reason: "No folders." }];
const run = (cmd: string, options = {}) =>
  `text(await tools.exec_command(${JSON.stringify({ cmd, login: false, ...options })}).catch(String));`;
const apply = (body: string) =>
  `await tools.apply_patch(${JSON.stringify(`*** Begin Patch\n${body}\n*** End Patch\n`)}).catch(String);`;
const script = (...lines: string[]) => codeMode(`// @exec: {"yield_time_ms": 120000}\n${lines.join("\n")}`);
const until = (file: string) => `until [ -e ${file} ]; do sleep 0.1; done`;
const IN_BACKGROUND = { yield_time_ms: 250 };
const WAITING = { yield_time_ms: 30_000 };

const itemsOf = (gateway, { id }) => gateway.list(`/v1/turns/${id}/items?limit=1000`);
const commandsOf = async (gateway, turn) => (await itemsOf(gateway, turn)).filter(({ type }) => type === "command");
const streamOf = (gateway, { id }) => gateway.fetch("GET", `/v1/turns/${id}/events`);

describe("on one gateway", () => {
  const shared = sharedGateway({
    defaultModel: true,
    codexConfig: "tools.update_plan.enabled = true",
    config: {
      agents: {
        main: { workspace: "workspace" },
        direct: { workspace: "workspace", model: "gpt-5.5", escalation: "ask" },
      },
      policy: { firewall: { rules } },
      record: { outputChars: 1000 },
      telemetry: { logLevel: "debug" },
    },
  });

  test("a turn's items tell what it did, in order, and its stream agrees", async () => {
    const { site, gateway } = shared;
    site.script = rounds(
      [
        item({ type: "reasoning", id: "thought", summary: [{ type: "summary_text", text: "Look first." }] }),
        say("I will look.", "commentary"),
        script(
          run(String.raw`printf 'un%s\0\377' heard`, WAITING),
          run("echo oops >&2; exit 3", WAITING),
          run("mkdir x"),
          run("rm -rf node_modules"),
          apply("*** Add File: a.txt\n+one"),
          apply("*** Update File: a.txt\n*** Move to: b.txt\n@@\n-one\n+two"),
          apply("*** Update File: absent.txt\n@@\n-x\n+y"),
          `await tools.message({ text: "Nearly." });`,
          // Last, because the hook of a call after it could overtake Codex's word of the plan.
          `await tools.update_plan({ plan: [{ step: "Test", status: "in_progress" }] });`,
        ),
      ],
      [say("Once more.", null), codeMode("throw new Error('broken')")],
    );
    const turn = await gateway.turn("story", "Go");
    const items = await itemsOf(gateway, turn);
    const allowed = { action: "allow", rule: expect.any(String) };
    const path = (name: string) => site.path(`workspace/${name}`);

    expect(items).toMatchObject([
      { type: "reasoning", text: "Look first." },
      { type: "message", role: "assistant", phase: "commentary", text: "I will look." },
      { type: "tool_call", toolName: "script", status: "completed", input: expect.stringContaining("mkdir x") },
      { type: "command", status: "completed", exitCode: 0, decision: allowed, cwd: site.path("workspace") },
      { command: "echo oops >&2; exit 3", status: "failed", exitCode: 3, output: "oops\n" },
      { command: "mkdir x", status: "denied", decision: { action: "deny", rule: "no-mkdir" }, exitCode: null },
      { command: "rm -rf node_modules", status: "refused", decision: allowed, durationMs: null },
      { status: "completed", changes: [{ path: path("a.txt"), kind: "add", diff: "@@ -0,0 +1,1 @@\n+one\n" }] },
      { changes: [{ kind: "update", movedTo: path("b.txt"), diff: "@@ -1 +1 @@\n-one\n+two\n" }] },
      { type: "file_change", status: "refused", changes: [{ path: path("absent.txt"), diff: "@@\n-x\n+y\n" }] },
      { toolName: "message", input: '{"text":"Nearly."}', output: "Sent.", decision: allowed },
      { toolName: "update_plan", status: "completed" },
      { type: "plan", steps: [{ step: "Test", status: "in_progress" }] },
      { type: "message", phase: "commentary", text: "Once more." },
      { toolName: "script", status: "failed", output: expect.stringContaining("broken") },
      { type: "message", phase: "answer", text: "Done.", late: false, subagent: null },
    ]);
    expect(items[3].output).toMatch(/^unheard\0.$/);

    const streamed = (await allEvents(await streamOf(gateway, turn))).filter(({ event }) => event === "item");
    expect([...new Map(streamed.map(({ data }) => [data.id, data])).values()]).toEqual(items);
    const page = (await gateway.get(`/v1/turns/${turn.id}/items?limit=3`)).body;
    expect([...page.data, ...(await gateway.list(`/v1/turns/${turn.id}/items?cursor=${page.next}`))]).toEqual(items);
    const feed = await eventually(async () => {
      const events = await gateway.list(`/v1/events/history?turn=${turn.id}&limit=1000`);
      return events.some(({ type }) => type === "turn.ended") && events;
    });
    expect(gateway.output + JSON.stringify(feed)).not.toMatch(/unheard|Look first/);
  });

  test("a command is seen as it prints, and an abort leaves it stopped, with what it printed", async () => {
    const { site, gateway } = shared;
    // Codex can miss what a command prints at its start, so this one waits until the script has heard of it.
    const command = run(`${until("print")}; echo first; sleep 600`, IN_BACKGROUND);
    const wait = "await new Promise((resolve) => setTimeout(resolve, 600_000));";
    site.script = rounds([script(command, apply("*** Add File: print\n+"), wait)], [hang()]);
    const options = { body: { message: "Go" }, headers: { accept: "text/event-stream" } };
    const seen = [];
    for await (const event of serverEvents(await gateway.fetch("POST", sessionPath("abort", "/turns"), options))) {
      seen.push(event);
      if (event.data.output !== "first\n" || event.data.status !== "running") continue;
      expect(await commandsOf(gateway, seen[0].data)).toMatchObject([{ status: "running", output: "first\n" }]);
      await gateway.abort(seen[0].data);
    }

    const versions = seen.filter(({ data }) => data.type === "command").map(({ data }) => [data.status, data.output]);
    expect(versions).toEqual([
      ["running", ""],
      ["running", "first\n"],
      ["stopped", "first\n"],
    ]);
    const calls = (await itemsOf(gateway, seen[0].data)).filter(({ type }) => type !== "file_change");
    expect(calls.map(({ status }) => status)).toEqual(["stopped", "stopped"]);
    expect((await allEvents(await streamOf(gateway, seen[0].data))).slice(1, -1)).toEqual(seen.slice(1, -1));
  });

  test("commands and subagents that outlive their turn are followed to their end", async () => {
    const { site, gateway } = shared;
    const parent = rounds(
      [script(run(`${until("go")}; echo late; exit 4`, IN_BACKGROUND), run("sleep 600", IN_BACKGROUND))],
      [callTool("spawn_agent", { task_name: "helper", message: "Help." }, "collaboration")],
    );
    const { promise: ended, resolve } = deferred();
    const helper = rounds([() => ended, script(run("echo helped", WAITING))], [say("Helped.")]);
    site.script = (request) => (request.fromSubagent ? helper(request) : parent(request));
    const turn = await gateway.turn("late", "Go");
    const open = async () => (await itemsOf(gateway, turn)).filter(({ status }) => status === "running");
    expect((await open()).map(({ type }) => type)).toEqual(["command", "command", "subagent"]);

    site.write("workspace/go", "");
    resolve();
    await eventually(async () => (await open()).length === 1);
    await gateway.abort(turn);
    await eventually(async () => (await open()).length === 0);
    const items = (await itemsOf(gateway, turn)).filter(({ type }) => type !== "tool_call");
    expect(items).toMatchObject([
      { status: "failed", exitCode: 4, output: "late\n", late: false },
      { command: "sleep 600", status: "stopped" },
      { type: "subagent", name: "helper", prompt: "Help.", status: "completed" },
      { text: "Done." },
      { command: "echo helped", output: "helped\n", late: true, subagent: items[2].id },
      { text: "Helped.", late: true, subagent: items[2].id },
    ]);
  });

  test("of a long output, the start and the end are kept", async () => {
    const { site, gateway } = shared;
    site.script = rounds([script(run("echo first; seq 1000000; echo last", WAITING))]);
    const turn = await gateway.turn("long", "Go");
    const [{ output, truncated }] = await commandsOf(gateway, turn);

    expect(truncated).toBe(true);
    expect(output).toMatch(/^first\n1\n.*left out.*1000000\nlast\n$/s);
    expect(output).toHaveLength(1000);
  });

  test("a model that calls its tools directly has the same record, and Codex's reasons in it", async () => {
    const { site, gateway } = shared;
    const outside = { sandbox_permissions: "require_escalated", justification: "Needed." };
    const parent = rounds(
      [shell("echo direct", WAITING)],
      [patch("*** Begin Patch\n*** Update File: absent.txt\n@@\n-x\n+y\n*** End Patch\n")],
      [shell("echo outside", outside)],
      [callTool("invented", { a: 1 })],
      [spawnAgent("Help.")],
    );
    site.script = (request) => (request.fromSubagent ? [say("Helped.")] : parent(request));
    const turn = await gateway.submit("direct", "Go", { agent: "direct" });
    const approval = await eventually(async () => (await gateway.list("/v1/approvals"))[0], 60_000);
    await gateway.post(`/v1/approvals/${approval.id}`, { decision: "deny" });
    await gateway.ended(turn);

    await expect
      .poll(async () => (await itemsOf(gateway, turn)).filter(({ type }) => type !== "message"), { timeout: 30_000 })
      .toMatchObject([
        { command: "echo direct", output: "direct\n", status: "completed" },
        { type: "file_change", status: "refused", reason: expect.stringContaining("absent.txt") },
        { command: "echo outside", status: "denied", decision: { action: "deny", rule: "escalation" } },
        { toolName: "invented", status: "failed", decision: null },
        { type: "subagent", prompt: "Help.", status: "completed" },
      ]);
  });

  test("the old text of an edited or deleted message leaves the items and the stream", async () => {
    const { site, gateway } = shared;
    site.script = rounds(
      [say("Looking.", "commentary"), script(`await tools.message({ text: "code-one" });`)],
      [callTool("request_user_input_async", { questions: [{ title: "code-two?", options: ["a", "b"] }] })],
      [say("It is code-three.")],
    );
    const turn = await gateway.turn("erased", "Go");
    const record = async () => {
      const events = await allEvents(await streamOf(gateway, turn));
      return { text: JSON.stringify([await itemsOf(gateway, turn), events.slice(1, -1)]), endId: events.at(-1)?.id };
    };
    const before = await record();
    expect(new Set(before.text.match(/code-\w+/g)).size).toBe(3);

    for (const seq of [2, 3]) await gateway.request("DELETE", sessionPath("erased", `/messages/${seq}`));
    await gateway.request("PATCH", sessionPath("erased", "/messages/4"), { body: { text: "Hidden." } });
    const after = await record();
    expect(after.text).not.toContain("code-");
    expect(after).toEqual({ text: expect.stringContaining("Looking."), endId: before.endId });
  });
});

test("after kill -9, nothing stays running, whether or not its turn had ended", async () => {
  const { site, gateway } = await serveSite({
    defaultModel: true,
    config: { record: { outputChars: 0 } },
    script: rounds(
      [script(run("echo unkept; sleep 600", IN_BACKGROUND))],
      [say("Started.")],
      [script(run("sleep 600", WAITING))],
      [hang()],
    ),
  });
  const ended = await gateway.turn("s", "Go");
  const running = await gateway.submit("s", "Again");
  await eventually(async () => (await commandsOf(gateway, running)).length > 0);
  await gateway.dispose();
  const next = await site.serve({ ready: false });

  expect(await itemsOf(next, ended)).toMatchObject([
    { toolName: "script", output: "" },
    { type: "command", status: "stopped", output: "", endedAt: expect.any(String) },
    { text: "Started." },
  ]);
  expect((await allEvents(await streamOf(next, running))).slice(-3)).toMatchObject([
    { event: "item", data: { status: "stopped" } },
    { event: "item", data: { status: "stopped" } },
    { event: "end", data: { terminalReason: "gateway_restarted" } },
  ]);
  expect(await commandsOf(next, running)).toMatchObject([{ command: "sleep 600", status: "stopped" }]);
});
