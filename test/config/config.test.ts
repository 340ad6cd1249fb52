import { homedir } from "node:os";
import { describe, expect, test } from "vitest";
import { resolveConfig } from "../../src/config/load.ts";
import { parseConfig } from "../../src/config/parse.ts";

const read = (source: string) => resolveConfig(parseConfig(source, "t.yaml"), "/etc/tk");

test.for([
  ["dataDir: x\nlisen:\n  port: 1", "t.yaml:2: lisen: unknown key"],
  ["relay:\n  ttlMs: 5\n  hookTimeout: 3", "t.yaml:3: relay.hookTimeout: unknown key"],
  ["listen:\n  host: a\n  port: eighty", "t.yaml:3: listen.port: Invalid input: expected number"],
  ["agents:\n  main:\n    sandbox: none", "t.yaml:3: agents.main.sandbox: Invalid option"],
  ["agents:\n  ok: {}\n  not ok: {}", 't.yaml:3: agents["not ok"]: an agent\'s id is'],
  ["agents: {}", "t.yaml:1: agents: name at least one agent"],
  ["watchdog:\n  turnTimeoutMs: 9999999999", "t.yaml:2: watchdog.turnTimeoutMs: Too big"],
  ["database: mysql://x", "t.yaml:1: database: expected a postgres:// URL"],
  ["delivery:\n  webhook:\n    secretEnv: X", "t.yaml:2: delivery.webhook.url:"],
  [
    "policy:\n  firewall:\n    rules:\n      - command: [a]\n      - command: [b]\n        action: block",
    "t.yaml:6: policy.firewall.rules[1].action: Invalid option",
  ],
  ["dataDir: a\ndataDir: b", "t.yaml:2: Map keys must be unique"],
  ["listen:\n\tport: 1", "t.yaml:2: Tabs are not allowed"],
  ["- a", "t.yaml:1: top level: Invalid input"],
  ["policy:\n  memoryGuardian:\n    paths: [*.md]", "t.yaml:3: *.md is read as an alias"],
  ["agents:\n  main:\n    instructions: !include prompt.md", "t.yaml:3: Unresolved tag: !include"],
])("%j is refused with its key and line", ([source = "", message]) => {
  expect(() => read(source)).toThrow(message);
});

test("every mistake is reported at once", () => {
  expect(() => read("a: 1\nlisten:\n  port: -1")).toThrow(/t.yaml:3: listen.port.*\nt.yaml:1: a: unknown key/);
});

test("relative paths start at the file's folder, and a bare program is left for PATH", () => {
  const config = read(
    "dataDir: data\nplugins: [./p.mjs]\nagents: {bot: {workspace: ../ws}}\ncodex: {command: [codex, a/b]}",
  );
  expect(config).toMatchObject({
    dataDir: "/etc/tk/data",
    plugins: ["/etc/tk/p.mjs"],
    codex: { home: "/etc/tk/data/codex", command: ["codex", "a/b"] },
    defaultAgent: "bot",
  });
  expect(config.agents.get("bot")?.workspace).toBe("/etc/ws");
  expect(read("codex: {home: ~/.codex, command: [./codex]}").codex).toMatchObject({
    home: `${homedir()}/.codex`,
    command: ["/etc/tk/codex"],
  });
});

describe("a file as people save it", () => {
  test.for([
    "# only a comment\n",
    "---\n",
    "listen:\nrelay:\npolicy:\n  firewall:\nagents:\n  main:\nplugins:\n",
    "agents:\n",
  ])("%j gives the defaults", (source) => expect(read(source)).toEqual(read("")));

  test("a list with all its lines commented out is empty", () => {
    expect(read("policy:\n  firewall:\n    rules:\n      # - command: [git]\n")).toEqual(read(""));
  });

  test("a BOM and CRLF change nothing", () => {
    const clean = "listen:\n  port: 1\nagents:\n  main:\n    instructions: |\n      Be brief.\n      Be kind.\n";
    expect(read(`\ufeff${clean.replaceAll("\n", "\r\n")}`)).toEqual(read(clean));
  });
});

test("agents can share their settings through an anchor", () => {
  const { agents } = read("agents:\n  a: &shared { network: true }\n  b: { <<: *shared, model: m }");
  expect(agents.get("b")).toMatchObject({ network: true, model: "m" });
});
