// No session stays broken while a new thread would work, and an outage costs no thread.
import { describe, expect, test } from "vitest";
import { complete, disconnect, emit, refuse, type Step, say, shell } from "../../src/scripted-model/steps.ts";
import { eventually } from "../support/gateway.ts";
import { method, proxiedSite } from "../support/proxy.ts";
import { sharedGateway } from "../support/shared.ts";
import { serveSite } from "../support/site.ts";
import { rounds } from "../watchdog/support.ts";
import { readInput, seenBy } from "./context.ts";

const shared = sharedGateway({ provider: "stream_max_retries = 0\nrequest_max_retries = 0" });

const failed = (code: string, message: string) => [
  emit("response.failed", { response: { error: { code, message } } }),
  disconnect(),
];

const FORMS: [name: string, steps: Step[], advice: string, failedTurns?: number][] = [
  ["400", [refuse(400)], "refused the request"],
  ["403", [refuse(403)], "a firewall", 2],
  ["404", [refuse(404)], "base_url", 2],
  ["413", [refuse(413)], "model_context_window"],
  ["500", [refuse(500)], "provider is failing", 2],
  ["502", [refuse(502)], "down or overloaded", 4],
  ["a request over the rate limit", failed("rate_limit_exceeded", "Request too large for this tier"), "too long"],
  ["response.failed", failed("invalid_value", "Invalid value in input[3]"), "refused the request"],
  ["a filter", failed("content_filter", "Stopped by the content filter"), "its own policy"],
  ["a policy", failed("cyber_policy", "Flagged"), "its own policy"],
  ["a closed stream", [emit("error", { message: "Bad history" }), disconnect()], "before the response was complete", 2],
];

describe.for(FORMS)("%s", ([name, steps, advice, failedTurns = 1]) => {
  test("for something that only the thread holds moves the session to a new thread, with its history", async () => {
    const { site, gateway } = shared;
    const session = `poisoned ${name}`;
    site.script = rounds([say("poison", "commentary"), say("Hello.")]);
    await gateway.turn(session, "one");
    site.script = ({ messages }) => (messages.some(({ text }) => text === "poison") ? steps : [say("Better.")]);

    const twos = Array(failedTurns).fill("two");
    for (const two of twos) expect((await gateway.turn(session, two)).promptError).toContain(advice);
    const healed = await gateway.turn(session, "three");
    expect(healed).toMatchObject({ reply: "Better.", binding: { decision: "rotate", omitted: 0 } });
    expect(seenBy(site.lastRequest)).toEqual(["one", "Hello.", ...twos, "three"]);
    expect(await gateway.turn(session, "four")).toMatchObject({ reply: "Better.", binding: { decision: "resume" } });
  });

  test("for every request costs no thread", async () => {
    const { site, gateway } = shared;
    const session = `outage ${name}`;
    site.script = () => [say("Hello.")];
    await gateway.turn(session, "one");
    site.script = () => steps;
    const prompts = Array.from({ length: failedTurns + 1 }, (_, count) => `try ${count}`);
    for (const prompt of prompts) {
      const failure = { terminalReason: "prompt_error", binding: { decision: "resume" } };
      expect(await gateway.turn(session, prompt)).toMatchObject(failure);
    }

    site.script = () => [say("Back.")];
    expect(await gateway.turn(session, "four")).toMatchObject({ reply: "Back.", binding: { decision: "resume" } });
    expect(seenBy(site.lastRequest)).toEqual(["one", "Hello.", ...prompts, "four"]);
  });
});

describe("a race between Codex's sandboxes", () => {
  const message = "bwrap: Can't get type of source /work/.aws: No such file or directory";

  test("at the start of a turn has it tried again at once, with the history", async () => {
    const { site, gateway } = shared;
    // The real one is too rare to wait for, so its words come from the model's server.
    const responses = [[say("Hello.")], [refuse(400, { message })]];
    site.script = () => responses.shift() ?? [say("Better.")];
    await gateway.turn("race", "one");
    expect(await gateway.turn("race", "two")).toMatchObject({ reply: "Better." });
    expect(seenBy(site.lastRequest)).toEqual(["one", "Hello.", "two"]);
  });

  test("at the start of a thread gets three tries in each of its wordings, and a lasting fault gets one", async () => {
    const { site, proxy } = await proxiedSite();
    const gateway = await site.serve();
    const match = `${method("thread/start")}.*dynamicTools`;
    const starts = () => proxy.messages("gateway", "thread/start").filter(({ params }) => params.dynamicTools).length;
    const bind = "bwrap: Can't bind mount /oldroot/work/.aws on /newroot/work/.aws";
    for (const [refusal, tries] of [
      [message, 3],
      ["bwrap: Can't find source path /work/.aws: No such file or directory", 3],
      [`${bind}: Unable to find "/newroot/work/.aws" in mount table`, 3],
      [`${bind}: Permission denied`, 1],
    ] as const) {
      proxy.setRules([{ from: "gateway", match, refuse: { code: -32603, message: refusal } }]);
      const before = starts();
      expect(await gateway.turn(`s${before}`, "one")).toMatchObject({ promptError: expect.stringContaining(refusal) });
      expect(starts() - before, refusal).toBe(tries);
    }
  });
});

test.for([401, 429, 503])("%i is not soon tried on a new thread", async (status) => {
  const { site, gateway } = shared;
  site.script = () => [refuse(status)];
  const before = site.requests.length;
  for (const prompt of ["one", "two"]) await gateway.turn(`status ${status}`, prompt);
  expect(site.requests.length - before).toBe(2);
});

test("an outage that ends in the middle of a turn's tries costs no history", async () => {
  const { site, gateway } = shared;
  site.script = rounds([say("Hello.")], ...Array(4).fill([refuse(500)]));
  for (const prompt of ["I am Ada", "two", "three", "four"]) await gateway.turn("recovers", prompt);
  expect((await gateway.turn("recovers", "five")).binding).toMatchObject({ decision: "resume" });
  expect(seenBy(site.lastRequest)).toContain("I am Ada");
});

test("a turn that has run a tool is not run again", async () => {
  const { site, gateway } = shared;
  site.script = ({ toolOutputs }) => [toolOutputs.length === 0 ? shell("true") : refuse(400)];
  for (const prompt of ["one", "two"]) await gateway.turn("worked", prompt);
  expect(await gateway.audit("worked")).toHaveLength(2);
});

test("a small model that refuses a long history gets less of it, and is told how much is omitted", async () => {
  const { site, gateway } = shared;
  for (let count = 0; count < 20; count++) await gateway.addMessage("long", "user", `${count} ${"x".repeat(2000)}`);
  site.script = ({ messages }) => {
    const size = messages.reduce((sum, { text }) => sum + (text.includes("xxxx") ? text.length : 0), 0);
    return [size > 8000 ? refuse(400) : say("That fits.")];
  };

  const { reply, binding } = await gateway.turn("long", "two");
  const { quoted, omitted } = readInput(site.lastRequest.prompt);
  expect(reply).toBe("That fits.");
  expect(binding).toEqual({ decision: "rotate", projected: quoted.length, omitted });
  expect([quoted.length > 0, quoted.length + omitted]).toEqual([true, 20]);
});

test.for([
  [{ message: "model 'nosuch' not found" }, 404, "the agent's model"],
  [{ message: "Model local: image input is not supported" }, 400, "view_image"],
  [{ message: "Cannot determine type of 'item'" }, 400, "Set the agent's model"],
  [{ message: "request (16418 tokens) exceeds the available context size" }, 400, "model_context_window"],
  [{ message: "Jinja Exception: System message must be at the beginning." }, 400, "chat template"],
] as const)("%j names its cause", async ([error, status, advice]) => {
  shared.site.script = () => [refuse(status, error)];
  expect((await shared.gateway.turn(error.message, "Go")).promptError).toContain(advice);
});

describe("a prompt that stops growing", () => {
  const answer = (inputTokens: number) => [say("Done."), complete(inputTokens, 5)];

  test("is reported in the turn, the log and a counter, also across a restart", async () => {
    const { site, gateway } = await serveSite({ script: rounds(answer(3000), answer(4010), answer(3645)) });
    for (const prompt of ["one", "two"]) expect((await gateway.turn("s", prompt)).historyDropped).toBe(false);
    await gateway.stop();

    const restarted = await site.serve();
    const turn = await restarted.turn("s", "three");
    expect(turn).toMatchObject({ terminalReason: "completed", historyDropped: true });
    await eventually(() =>
      restarted.logs.find(({ msg, turnId }) => msg === "model.history_dropped" && turnId === turn.id),
    );
    expect(await restarted.metric("turnkeeper_history_dropped_total")).toBe(1);
  });

  test("is not reported after a compaction, or when a provider discards the last turn's reasoning", async () => {
    const { site, gateway } = shared;
    const responses = [[shell("true"), complete(3000, 5)], answer(9000), answer(4000), answer(400_000)];
    site.script = rounds(...responses, answer(400_100), answer(3500), answer(3600));
    const turns = [];
    for (const prompt of ["one", "two", "three", "compacts", "five"]) turns.push(await gateway.turn("sound", prompt));
    expect(turns.at(-1)?.usage.inputTokens).toBe(3600);
    expect(turns.filter(({ historyDropped }) => historyDropped)).toEqual([]);
  });
});

test("Codex's warnings reach the log, each once", async () => {
  const { gateway } = await serveSite({ config: { agents: { main: { model: "unheard-of" } } } });
  for (const session of ["a", "b"]) await gateway.turn(session, "Go");
  const warnings = gateway.logs.filter(({ msg, message }) => msg === "codex.warning" && message.includes("unheard-of"));
  expect(warnings).toMatchObject([{ level: "warn", session: "a" }]);
});
