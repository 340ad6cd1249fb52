// `turnkeeper hooks relay` when no gateway answers it.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { expect, onTestFinished, test } from "vitest";
import { Site } from "../support/site.ts";
import { denial } from "./support.ts";

async function relay(site: Site, event: string, input = "{}") {
  const flags = ["--bridge", site.path("bridge.json"), "--relay-id", "r", "--event", event, "--timeout", "1500"];
  const { stdout, code } = await site.cli(["hooks", "relay", ...flags], { input });
  return { stdout, exitCode: code };
}

test("with the relay gone it denies a tool and a permission, and answers nothing for the other events", async () => {
  const site = await Site.create();
  expect(await relay(site, "PreToolUse")).toEqual(
    denial("The call could not be decided: native hook relay not found."),
  );
  expect((await relay(site, "PermissionRequest")).stdout).toContain('"behavior":"deny"');
  for (const event of ["PostToolUse", "Stop"]) expect(await relay(site, event)).toEqual({ stdout: "", exitCode: 0 });
  expect((await relay(site, "PreToolUse", "not JSON")).stdout).toContain('"permissionDecision":"deny"');
});

test("it denies by its own deadline when the relay does not answer", async () => {
  const silent = createServer(() => {});
  await once(silent.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => silent.close().closeAllConnections());
  const bridge = { url: `http://127.0.0.1:${(silent.address() as AddressInfo).port}`, secret: "s" };
  const site = await Site.create({ files: { "bridge.json": JSON.stringify(bridge) } });
  expect(await relay(site, "PreToolUse")).toEqual(
    denial("The call could not be decided: the relay did not answer in time."),
  );
});
