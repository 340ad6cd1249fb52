// The thread's own file is checked before a turn runs on it. Real Codex resumes from each of these without a word.
import { readFileSync, writeFileSync } from "node:fs";
import Sqlite from "better-sqlite3";
import { beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { callTool, hang, say } from "../../src/scripted-model/steps.ts";
import { eventually, type RunningGateway, sessionPath } from "../support/gateway.ts";
import { sharedGateway } from "../support/shared.ts";
import { type Site, serveSite } from "../support/site.ts";
import { rounds } from "../watchdog/support.ts";
import { seenBy } from "./context.ts";

async function fileOf(site: Site, gateway: RunningGateway, session: string) {
  const { id } = (await gateway.get(sessionPath(session))).body.thread;
  return site.path(site.threadFiles(id)[0]);
}

const lineOf = (text: string, words: string) =>
  text.lastIndexOf("\n", text.search(new RegExp(`"response_item".*"${words}"`))) + 1;
const blank = (text: string, at: number) => text.slice(0, at) + "\0".repeat(80) + text.slice(at + 80);

const DAMAGE: Record<string, (text: string) => string> = {
  "the last turn cut off": (text) => text.slice(0, lineOf(text, "three")),
  "two turns cut off": (text) => text.slice(0, lineOf(text, "two")),
  "the last answer cut off": (text) => text.slice(0, lineOf(text, "Re: three")),
  "a cut inside the last answer": (text) => text.slice(0, lineOf(text, "Re: three") + 100),
  "a hole in an early answer": (text) => blank(text, lineOf(text, "Re: one")),
  "a hole in the last prompt": (text) => blank(text, lineOf(text, "three")),
};

describe.for(["this release", "a release that kept no mark"])("a thread of %s", (release) => {
  const shared = sharedGateway({
    defaultModel: true,
    script: ({ prompt }) => [say(`Re: ${prompt.split("\n").at(-1)}`)],
  });
  beforeAll(async () => {
    const { site, gateway } = shared;
    const files = new Map<string, string>();
    for (const session of ["sound", ...Object.keys(DAMAGE)]) {
      for (const prompt of ["one", "two", "three"]) await gateway.turn(session, prompt);
      files.set(session, await fileOf(site, gateway, session));
    }
    await gateway.stop();
    for (const [session, file] of files)
      writeFileSync(file, (DAMAGE[session] ?? String)(readFileSync(file, "latin1")), "latin1");
    if (release !== "this release")
      new Sqlite(site.path(".turnkeeper/turnkeeper.db")).exec("update threads set checked = null").close();
    shared.gateway = await site.serve();
  });

  test("that is sound is resumed", async () => {
    expect((await shared.gateway.turn("sound", "four")).binding?.decision).toBe("resume");
  });

  test.for(Object.keys(DAMAGE))("with %s is replaced, and the model has the whole conversation", async (session) => {
    const { site, gateway } = shared;
    const before = await gateway.metric("turnkeeper_damaged_threads_total");
    expect((await gateway.turn(session, "four")).binding).toEqual({ decision: "rotate", projected: 6, omitted: 0 });
    expect(seenBy(site.lastRequest)).toEqual(["one", "Re: one", "two", "Re: two", "three", "Re: three", "four"]);
    expect(await gateway.metric("turnkeeper_damaged_threads_total")).toBe(before + 1);
  });
});

test("a released turn, and one whose Codex was killed after a message, leave a sound thread", async () => {
  const { site, gateway } = await serveSite({
    config: { watchdog: { assistantIdleMs: 300 } },
    script: rounds([say("Stuck."), hang()], [callTool("message", { text: "Un café ☕" })], [hang()]),
  });
  await gateway.turn("s", "one");
  const cutOff = await gateway.submit("s", "two");
  await eventually(() => site.requests.length === 3);
  const file = await fileOf(site, gateway, "s");
  await eventually(() => readFileSync(file, "utf8").includes("function_call_output"));
  await gateway.killCodex();
  await gateway.ended(cutOff);
  expect((await gateway.turn("s", "three")).binding?.decision).toBe("resume");
});

test("each check reads on from the last, so none reads more than a turn", async () => {
  const { site, gateway } = await serveSite();
  const store = new Sqlite(site.path(".turnkeeper/turnkeeper.db"), { readonly: true });
  onTestFinished(() => void store.close());
  await gateway.turn("s", "one");
  for (const prompt of ["two", "three"]) {
    const size = readFileSync(await fileOf(site, gateway, "s")).length;
    await gateway.turn("s", prompt);
    await expect
      .poll(() => store.prepare("select checked ->> '$.mark.bytes' from threads").pluck().get())
      .toBeGreaterThanOrEqual(size);
  }
});
