import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { PLAIN, startBare } from "../../bench/speed/bare.ts";
import { openLab } from "../../bench/speed/lab.ts";
import { startTurnkeeper } from "../../bench/speed/turnkeeper.ts";
import { eventually } from "../support/gateway.ts";
import { freePort } from "../support/ports.ts";
import { WRAP_ENV } from "../wrap/client.ts";

const CHECKOUT = resolve(import.meta.dirname, "../..");
const run = (cwd: string, program: string, ...args: string[]) =>
  promisify(execFile)(program, args, { cwd, maxBuffer: 2 ** 26 });

const SOURCES = {
  async "npm pack"(folder: string) {
    await run(CHECKOUT, "npm", "pack", "--pack-destination", folder);
    return join(folder, readdirSync(folder).find((name) => name.endsWith(".tgz")) ?? "");
  },
  "a git URL": async () => `git+file://${CHECKOUT}`,
};

const PLUGIN = `import type { Plugin } from "turnkeeper";
export default { beforeToolCall: (event) => ({ block: event.toolName === "exec" }) } satisfies Plugin;
// @ts-expect-error
export const wrong: Plugin = { beforeToolCall: () => ({ block: "yes" }) };
`;

async function expectWorkingWrapper(folder: string) {
  const wrapper = join(folder, "node_modules/.bin/turnkeeper-codex");
  expect((await run(folder, wrapper, "--version")).stdout).toMatch(/^codex-cli \d/);

  const lab = await openLab();
  onTestFinished(() => lab.close());
  const [ofGateway, ofClient] = [lab.folder(), lab.folder()];
  Object.assign(ofGateway.env, WRAP_ENV);
  const gateway = await startTurnkeeper(lab, ofGateway);
  Object.assign(ofClient.env, WRAP_ENV, { TURNKEEPER_URL: gateway.url });
  await (await startBare(lab, ofClient, PLAIN, wrapper)).turn("wrapped", "shell");
  expect((await gateway.call("GET", "/v1/turns")).data).toMatchObject([{ wrapped: "enforce" }]);
}

test.for(Object.entries(SOURCES))("installed from %s, the wrapper and the demo run", async ([, source]) => {
  const folder = mkdtempSync("/var/tmp/turnkeeper-install-");
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  writeFileSync(join(folder, "package.json"), JSON.stringify({ private: true, type: "module" }));
  await run(folder, "npm", "install", await source(folder));

  writeFileSync(join(folder, "plugin.ts"), PLUGIN);
  await run(
    folder,
    join(CHECKOUT, "node_modules/.bin/tsc"),
    "--noEmit",
    "--strict",
    "--module",
    "nodenext",
    "plugin.ts",
  );

  await expectWorkingWrapper(folder);

  const port = await freePort();
  writeFileSync(join(folder, "turnkeeper.yaml"), `listen: { port: ${port} }\n`);
  const env = { ...process.env, TURNKEEPER_TOKEN: "token" };
  const demo = spawn(join(folder, "node_modules/.bin/turnkeeper"), ["demo"], {
    cwd: folder,
    env,
    stdio: ["ignore", "ignore", "inherit"],
  });
  onTestFinished(() => void demo.kill("SIGKILL"));
  const get = (path: string) =>
    fetch(new URL(path, `http://127.0.0.1:${port}/`), { headers: { authorization: "Bearer token" } });

  for (const action of ["allow", "deny"]) {
    await eventually(async () => (await (await get(`v1/audit?action=${action}`)).json()).data.length > 0, 90_000);
  }
  const assets = [...(await (await get("")).text()).matchAll(/(?:src|href)="([^"#]+)"/g)].map(([, path = ""]) => path);
  expect(assets.some((path) => path.endsWith(".js"))).toBe(true);
  for (const path of assets) expect({ path, status: (await get(path)).status }).toEqual({ path, status: 200 });

  demo.kill("SIGTERM");
  expect((await once(demo, "exit"))[0]).toBe(0);
});
