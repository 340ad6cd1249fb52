import { mkdirSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { deferred } from "../../src/base/async.ts";
import { say, waitFor } from "../../src/scripted-model/steps.ts";
import { eventually, sessionPath } from "../support/gateway.ts";
import { sharedGateway } from "../support/shared.ts";
import { attach, imagesOf, pathOf, png, runWithPaths } from "./support.ts";

const SANDBOXES = ["workspace-write", "read-only", "isolated", "danger-full-access"];
const agents = Object.fromEntries(SANDBOXES.map((sandbox) => [sandbox, { sandbox }]));
const shared = sharedGateway({ config: { agents }, script: runWithPaths });
const picture = attach("shot.png", png(), "image/png");
const pictureUrl = `data:image/png;base64,${picture.data}`;

describe.each(SANDBOXES)("under %s", (agent) => {
  test("the shell reads an attachment, and the model sees an image", async () => {
    const { site, gateway } = shared;
    // The thread is loaded before the session has any.
    await gateway.turn(agent, "run: true", { agent });
    const attachments = [attach("../logs/app one.log", "disk is full"), picture];
    const turn = await gateway.turn(agent, "run: cat {app one.log}; wc -c < {shot.png}", { agent, attachments });
    expect(turn.reply).toContain(`disk is full${png().length}`);
    expect(turn.attachments).toMatchObject([{ name: "app one.log", bytes: 12 }, { mediaType: "image/png" }]);
    expect(imagesOf(site.lastRequest)).toEqual([pictureUrl]);
    expect(turn.changedFiles).toEqual([]);
    expect(readdirSync(site.path("workspace"))).not.toContain("app one.log");
  });

  test.skipIf(agent === "danger-full-access")("the shell cannot change it, or read another session's", async () => {
    const { site, gateway } = shared;
    const attachments = [attach("own.txt", "as sent")];
    const prompt = "run: exec 2>&1; echo x > {own.txt}; cat {own.txt}";
    const own = await gateway.turn(`${agent}:a`, prompt, { agent, attachments });
    expect(own.reply).toMatch(/Read-only file system.*as sent/s);
    const path = pathOf(site.lastRequest, "own.txt");
    const other = await gateway.turn(`${agent}:b`, `run: cat '${path}'`, { agent });
    expect(other.reply).toMatch(/No such file|Permission denied/);
  });
});

test("a link in the place of a session's folder is neither written through nor emptied", async () => {
  const { site, gateway } = shared;
  const extra = { agent: "workspace-write", attachments: [attach("a.txt", "as sent")] };
  await gateway.turn("linked", "Keep it", extra);
  const folder = join(pathOf(site.lastRequest, "a.txt") ?? "", "../..");
  const moved = await gateway.turn("linked", `run: mv '${folder}' '${folder}.old' || echo stays`, extra);
  expect(moved.reply).toContain("stays");

  mkdirSync(site.path("outside/own"), { recursive: true });
  const link = () => {
    rmSync(folder, { recursive: true });
    symlinkSync(site.path("outside"), folder);
  };
  link();
  expect((await gateway.turn("linked", "run: cat {a.txt}", extra)).reply).toContain("as sent");
  expect(readdirSync(site.path("outside"))).toEqual(["own"]);
  link();
  await gateway.request("DELETE", sessionPath("linked", "/messages/1"));
  expect(readdirSync(site.path("outside"))).toEqual(["own"]);
});

test("a posted message's files reach the thread that missed it, and then a new thread under another agent", async () => {
  const { site, gateway } = shared;
  await gateway.turn("posted", "Hello");
  const posted = await gateway.addMessage("posted", "user", "", { attachments: [attach("a.csv", "1,2,3"), picture] });
  expect(posted.attachments).toMatchObject([{ name: "a.csv" }, { name: "shot.png" }]);
  for (const [agent, decision] of [
    [undefined, "project"],
    ["isolated", "rotate"],
  ]) {
    const turn = await gateway.turn("posted", "run: cat {a.csv}", { agent });
    expect(turn).toMatchObject({ binding: { decision }, reply: expect.stringContaining("1,2,3") });
    expect(imagesOf(site.lastRequest)).toEqual([pictureUrl]);
  }
});

test("a file that only claims to be an image, or is a broken one, does not fail the turn", async () => {
  const { site, gateway } = shared;
  const attachments = [attach("no.png", "text", "image/png"), attach("cut.png", png().subarray(0, 30), "image/png")];
  const turn = await gateway.turn("broken", "run: cat {no.png}", { attachments });
  expect(turn).toMatchObject({ terminalReason: "completed", reply: expect.stringContaining("text") });
  expect(imagesOf(site.lastRequest)).toEqual([]);
});

test("deleting a message takes its files from the disk, the turn and the model", async () => {
  const { site, gateway } = shared;
  const { id } = await gateway.turn("deleted", "Look", { attachments: [picture] });
  const path = pathOf(site.lastRequest, "shot.png");
  expect((await gateway.request("DELETE", sessionPath("deleted", "/messages/1"))).status).toBe(204);
  expect((await gateway.get(`/v1/turns/${id}`)).body.attachments).toEqual([]);
  expect((await gateway.turn("deleted", `run: cat '${path}'`)).reply).toContain("No such file");
  expect(imagesOf(site.lastRequest)).toEqual([]);
});

test("a new thread is shown the newest ten images, and is told of all", async () => {
  const { site, gateway } = shared;
  const attachments = Array.from({ length: 12 }, (_, at) => attach(`${at}.png`, png(at + 1)));
  await gateway.addMessage("album", "user", "Photos", { attachments });
  await gateway.turn("album", "Look");
  expect(imagesOf(site.lastRequest).map((url) => url.split(",")[1])).toEqual(
    attachments.slice(2).map(({ data }) => data),
  );
  expect(pathOf(site.lastRequest, "0.png")).toBeDefined();
});

test("a steered message that brings a read-only agent its first attachment runs as the next turn", async () => {
  const { site, gateway } = shared;
  const released = deferred();
  site.script = (request) =>
    request.prompt === "Wait" ? [waitFor(released.promise), say("Waited.")] : runWithPaths(request);
  await gateway.submit("first", "Wait", { agent: "read-only" });
  await eventually(() => site.lastRequest.prompt === "Wait");
  const extra = { agent: "read-only", ifBusy: "steer", attachments: [attach("late.txt", "readable")] };
  const steered = await gateway.submit("first", "run: cat {late.txt}", extra);
  released.resolve();
  expect((await gateway.ended({ id: steered.steerId ?? steered.id })).reply).toContain("readable");
});
