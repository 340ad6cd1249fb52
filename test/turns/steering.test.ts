import { describe, expect, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { callTool, codeMode, emit, hang, type Step, say, shell, waitFor } from "../../src/scripted-model/steps.ts";
import { attach, imagesOf, pathOf, png, runWithPaths } from "../files/support.ts";
import { eventually, sessionPath } from "../support/gateway.ts";
import { sharedGateway } from "../support/shared.ts";
import { conversationOf } from "../support/site.ts";

const config = {
  agents: { main: { model: "gpt-5.5" }, other: { model: "gpt-5.5" }, astra: {} },
  watchdog: { assistantIdleMs: 3000 },
};
const shared = sharedGateway({ defaultModel: true, config });
const ASTRA = { agent: "astra" };
const STEER = { ifBusy: "steer" };

/** The model takes these steps for "Go", and answers any other prompt by repeating its last line. */
async function begin(session: string, steps: Step[], extra = {}) {
  const { site, gateway } = shared;
  const asked = site.requests.length;
  site.script = ({ prompt, toolOutputs }) =>
    prompt === "Go" && toolOutputs.length === 0 ? steps : [say(`Re: ${prompt.split("\n").at(-1)}`)];
  const turn = await gateway.submit(session, "Go", extra);
  await eventually(() => site.requests.length > asked);
  return turn;
}

const waitCommand = (session: string) => `touch ${session}.began; until [ -e ${session}.go ]; do sleep 0.05; done`;

/** A turn that is in a command until `finish` is called. Codex holds a steered message back for that long. */
async function beginCommand(session: string, extra = {}) {
  const turn = await begin(session, [shell(waitCommand(session), { yield_time_ms: 30_000 })], extra);
  await eventually(() => shared.site.has(`workspace/${session}.began`));
  return { turn, finish: () => shared.site.write(`workspace/${session}.go`, "") };
}

const texts = async (session: string) => (await shared.gateway.messages(session)).map(({ text }) => text);
const copiesOf = (text: string) => conversationOf(shared.site.lastRequest).join("\n").split(text).length - 1;

describe("a running turn takes", () => {
  test("steered messages in order, after what was posted before them, and its thread goes on", async () => {
    const { site, gateway } = shared;
    const { turn, finish } = await beginCommand("takes", { agent: "other" });
    await gateway.addMessage("takes", "user", "An aside", { author: "bob" });
    const headers = { prefer: "respond-async", "idempotency-key": "k" };
    const send = () =>
      gateway.post(sessionPath("takes", "/turns"), { message: "First", author: "ann", ...STEER }, { headers });
    const { body: first } = await send();
    expect(first).toMatchObject({ id: turn.id, status: "running", message: "Go", steerId: expect.any(String) });
    expect(await texts("takes")).toEqual(["Go", "An aside", "First"]);
    const second = gateway.turn("takes", "<turn_aborted> Second", STEER);
    await eventually(async () => (await texts("takes")).length === 4);
    finish();

    expect(await second).toMatchObject({
      id: turn.id,
      terminalReason: "completed",
      reply: "Re: <turn_aborted> Second",
    });
    expect(conversationOf(site.lastRequest)).toEqual([
      "Go",
      expect.stringMatching(/"text":"An aside"}.*"author":"ann"}.*\nFirst$/s),
      "<turn_aborted> Second",
    ]);
    expect((await send()).body).toMatchObject({ id: turn.id, steerId: first.steerId });
    expect(await gateway.addMessage("takes", "user", "First", { turnId: turn.id })).toMatchObject({
      echo: true,
      seq: 3,
    });
    expect((await gateway.list("/v1/turns?session=takes")).map(({ id }) => id)).toEqual([turn.id]);
    const steered = async () =>
      (await gateway.list(`/v1/turns/${turn.id}/items`)).filter(({ role }) => role === "user");
    expect(await steered()).toMatchObject([{ id: first.steerId, text: "First", author: "ann" }, { author: null }]);

    await gateway.killCodex();
    expect((await gateway.turn("takes", "Next", { agent: "other" })).binding?.decision).toBe("resume");
    expect(["An aside", "First"].map(copiesOf)).toEqual([1, 1]);
    await gateway.request("DELETE", sessionPath("takes", "/messages/3"));
    expect(await steered()).toMatchObject([{ text: "[edited or deleted]" }, { text: "<turn_aborted> Second" }]);
  });

  test("a message with files while a script runs", async () => {
    const { site, gateway } = shared;
    const script = `await tools.exec_command({ cmd: ${JSON.stringify(waitCommand("script"))}, yield_time_ms: 30000 })`;
    const turn = await begin("script", [codeMode(script)], ASTRA);
    await eventually(() => site.has("workspace/script.began"));
    site.script = (request) => {
      const cat = `text(await tools.exec_command({ cmd: "cat ${pathOf(request, "app.log")}" }))`;
      return request.toolOutputs.length === 0 ? [codeMode(cat)] : [say(request.toolOutputs.join())];
    };
    const attachments = [attach("app.log", "disk is full"), attach("shot.png", png(), "image/png")];
    expect((await gateway.submit("script", "See these", { ...STEER, attachments })).id).toBe(turn.id);
    site.write("workspace/script.go", "");
    expect((await gateway.ended(turn)).reply).toContain("disk is full");
    expect(imagesOf(site.lastRequest)).toHaveLength(1);
    expect((await gateway.messages("script"))[1].attachments).toMatchObject([
      { name: "app.log" },
      { name: "shot.png" },
    ]);
  });

  test("the reply to a question on which it sleeps", async () => {
    const ask = callTool("request_user_input_async", { questions: [{ title: "Which?", options: ["a", "b"] }] });
    const turn = await begin("asleep", [ask, callTool("sleep", { duration_ms: 600_000 }, "clock")], ASTRA);
    await eventually(async () => (await texts("asleep")).length === 2);
    expect(await shared.gateway.turn("asleep", "b", STEER)).toMatchObject({ id: turn.id, reply: "Re: b" });
  });

  test("a message that comes after its answer, and keeps that answer", async () => {
    const steered = deferred();
    const turn = await begin("answered", [say("Early."), waitFor(steered.promise)], ASTRA);
    await eventually(async () => (await shared.gateway.get(`/v1/turns/${turn.id}`)).body.reply);
    await shared.gateway.submit("answered", "More", STEER);
    steered.resolve();
    expect(await shared.gateway.ended(turn)).toMatchObject({ assistantTexts: ["Early.", "Re: More"] });
    expect(await texts("answered")).toEqual(["Go", "Early.", "More", "Re: More"]);
  });

  test("a message that comes while it waits to be released", async () => {
    const turn = await begin("stalled", [say("Early."), hang()], ASTRA);
    await eventually(async () => (await shared.gateway.get(`/v1/turns/${turn.id}`)).body.reply);
    const steered = await shared.gateway.turn("stalled", "More", STEER);
    expect(steered).toMatchObject({ id: turn.id, terminalReason: "completed", reply: "Re: More" });
    expect(copiesOf("More")).toBe(1);
  });
});

describe("a steered message becomes a turn of its own", () => {
  test("in an idle session", async () => {
    const turn = await shared.gateway.turn("idle", "Hello", STEER);
    expect(turn).toMatchObject({ message: "Hello", terminalReason: "completed" });
    expect(turn).not.toHaveProperty("steerId");
  });

  test.for([
    ["behind a queued turn", (key: string) => shared.gateway.submit(key, "Queued"), {}],
    ["after a rebind", (key: string) => shared.gateway.post(sessionPath(key, "/rebind")), {}],
    ["if it asks for another effort", async () => {}, { effort: "low" }],
  ] as const)("%s", async ([name, before, extra]) => {
    const key = name.replaceAll(" ", "-");
    const { finish } = await beginCommand(key);
    await before(key);
    const own = await shared.gateway.submit(key, "Change", { ...STEER, ...extra });
    expect(own).toMatchObject({ message: "Change", status: "queued" });
    finish();
    expect(await shared.gateway.ended(own)).toMatchObject({ reply: "Re: Change" });
    expect(copiesOf("Change")).toBe(1);
    expect((await texts(key)).slice(-2)).toEqual(["Change", "Re: Change"]);
  });

  test("if its turn is aborted first, and the caller who waits gets that one", async () => {
    const { turn } = await beginCommand("aborted");
    const waiting = shared.gateway.turn("aborted", "Change", STEER);
    await eventually(async () => (await texts("aborted")).length === 2);
    await shared.gateway.abort(turn);
    const own = await waiting;
    expect(own).toMatchObject({ id: own.steerId, reply: "Re: Change", binding: { decision: "resume" } });
    expect(copiesOf("Change")).toBe(1);
    expect(await texts("aborted")).toEqual(["Go", "Change", "Re: Change"]);
  });

  test("with its files, and a stream goes on to that turn", async () => {
    const { site, gateway } = shared;
    const { turn } = await beginCommand("streamed");
    const body = { message: "run: cat {a.txt}", attachments: [attach("a.txt", "kept")], ...STEER };
    const headers = { accept: "text/event-stream" };
    const response = await gateway.fetch("POST", sessionPath("streamed", "/turns"), { body, headers });
    site.script = runWithPaths;
    await gateway.abort(turn);
    const events = [...(await response.text()).matchAll(/^event: (turn|end)\n(?:id: .*\n)?data: (.*)$/gm)];
    expect(events.map(([, name, data]) => [name, JSON.parse(data)])).toMatchObject([
      ["turn", { id: turn.id }],
      ["turn", { message: body.message }],
      ["end", { message: body.message, reply: expect.stringContaining("kept") }],
    ]);
  });

  test.for(["Codex", "gateway"])("if the %s dies first", async (victim) => {
    const { turn } = await beginCommand(victim);
    const { id, steerId = "" } = await shared.gateway.submit(victim, "Change", STEER);
    expect(id).toBe(turn.id);
    if (victim === "Codex") await shared.gateway.killCodex();
    else {
      await shared.gateway.dispose();
      shared.gateway = await shared.site.serve();
    }
    await shared.gateway.ended(turn);
    expect(await shared.gateway.ended({ id: steerId })).toMatchObject({ id: steerId, reply: "Re: Change" });
    expect(["Go", "Change"].map(copiesOf)).toEqual([1, 1]);
    expect(await texts(victim)).toEqual(["Go", "Change", "Re: Change"]);
  });
});

test("after a session's abort nothing runs, and the next turn has the steered message once", async () => {
  const { gateway } = shared;
  const { turn } = await beginCommand("stopped");
  await gateway.submit("stopped", "Change", STEER);
  const queued = await gateway.submit("stopped", "Queued");
  const { body } = await gateway.post(sessionPath("stopped", "/abort"));
  expect(body.turns).toMatchObject([turn, queued].map(({ id }) => ({ id, terminalReason: "aborted" })));
  expect(await gateway.list("/v1/turns?session=stopped")).toHaveLength(2);

  expect((await gateway.turn("stopped", "Next")).binding).toMatchObject({ decision: "project", projected: 1 });
  expect(copiesOf("Change")).toBe(1);
});

test("a thread whose file has lost a steered message is replaced", async () => {
  const { site, gateway } = shared;
  const turn = await begin("cut", [emit("response.created"), hang()]);
  site.script = () => [hang()];
  await gateway.submit("cut", "Change", STEER);
  await eventually(() => site.lastRequest.prompt === "Change");
  await gateway.abort(turn);
  const { id } = (await gateway.get(sessionPath("cut"))).body.thread;
  await gateway.killCodex();
  const [file] = site.threadFiles(id);
  const text = site.read(file);
  site.write(file, text.slice(0, text.lastIndexOf("\n", text.indexOf('"Change"')) + 1));

  site.script = () => [say("Done.")];
  expect((await gateway.turn("cut", "Next")).binding?.decision).toBe("rotate");
  expect(copiesOf("Change")).toBe(1);
});

test("messages that race the ends of turns each reach the model once, in order, and are answered", async () => {
  const { site, gateway } = shared;
  site.script = () => [say(`Answer ${site.requests.length}.`)];
  const sent = Array.from({ length: 25 }, (_, index) => `[${index}]`);
  const ids: string[] = [];
  for (const [index, message] of sent.entries()) {
    const { id, steerId = id } = await gateway.submit("race", message, { ...STEER, ...ASTRA });
    ids.push(steerId);
    // At various points of the turn's life.
    if (index % 3 === 0) await eventually(() => copiesOf(message) > 0);
    if (index % 7 === 6) await gateway.ended({ id: steerId });
  }
  for (const id of ids) expect((await gateway.ended({ id })).terminalReason).toBe("completed");
  expect(
    conversationOf(site.lastRequest)
      .join()
      .match(/\[\d+\]/g),
  ).toEqual(sent);
  expect((await texts("race")).filter((text) => text.startsWith("["))).toEqual(sent);
  expect((await gateway.list("/v1/turns?session=race")).length).toBeLessThan(sent.length);
  expect(gateway.logs.filter(({ msg }) => msg === "fault")).toEqual([]);
});
