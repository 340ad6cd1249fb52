// The chain's verdicts on calls from an isolated sandbox. No sandbox is started.
import { mkdirSync, renameSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { watchMemory } from "../../src/policy/memory-guardian/watch.ts";
import { filesOf } from "../../src/policy/paths/files.ts";
import { sessionFolders } from "../../src/sandbox/isolated/layout.ts";
import { placeOf } from "../../src/sandbox/isolated/view.ts";
import { folderWith, installation, patch, table } from "./firewall-support.ts";

function isolated(policy: object = {}, keys: object = {}) {
  const root = folderWith({ "host/secret/key": "one", "tools/licence": "", "tools/data/store": "" });
  const agents = { main: { sandbox: "isolated", mounts: [{ path: "tools" }], ...keys } };
  const { config, agent, policy: set } = installation(root, { dataDir: "tools/data", agents, policy });
  const sessionOf = (session: string) => {
    const folders = sessionFolders(config, agent, session);
    const onHost = (path: string) =>
      path.startsWith("~") ? folders.home + path.slice(1) : join(folders.workspace, path);
    const made = (path: string) => {
      mkdirSync(dirname(onHost(path)), { recursive: true });
      return onHost(path);
    };
    const place = placeOf(config, agent, session);
    const context = {
      session,
      agent: "main",
      ...place,
      cwd: place.workspace,
      late: false,
      signal: AbortSignal.any([]),
    };
    return {
      onHost,
      files: filesOf(place.sandbox),
      write: (path: string, text = "text") => writeFileSync(made(path), text),
      link: (path: string, target: string) => symlinkSync(target, made(path)),
      watch: () => watchMemory(set, place),
      async rule(call: string | [string, object]) {
        const [toolName, params] = typeof call === "string" ? ["exec", { command: call }] : call;
        return (await set.judge({ toolName, params, runId: "turn", toolCallId: "call" }, context)).rule;
      },
    };
  };
  return { root, sessionOf, ...sessionOf("one") };
}

test("a rule's paths are the sandbox's, and so is each link", async () => {
  const { root, rule, write, link } = isolated({ firewall: { rules: [{ id: "secrets", paths: [".env", "~/.ssh"] }] } });
  write(".env");
  write("~/.ssh/key");
  link("settings", "/workspace/.env");
  link("home", "/home/agent");
  link("~/back", "../../workspace");
  symlinkSync("/workspace/.env", join(root, "tools/link"));
  const refused = table`
    cat /workspace/.env
    cat settings
    cat sett*
    cat /work*/.e*
    cat home/.ssh/key
    cat ~/back/.env
    cat $HOME/.ssh/key
    cd && cat .ssh/key
  `;
  for (const call of [...refused, `cat ${root}/tools/link`, ["view_image", { path: "home/back/settings" }]])
    expect(await rule(call), String(call)).toBe("secrets");
  expect(await rule("cat ~/.env README.md")).toBe("default");
});

test("no verdict depends on what the host has outside the mounts, or on another session's files", async () => {
  const { root, rule, link, write, onHost, files, sessionOf } = isolated();
  write("MEMORY.md");
  const other = sessionOf("two");
  other.link("theirs", "/workspace/MEMORY.md");
  link("out", join(root, "host"));
  for (const folder of ["host", "tools/data"]) symlinkSync("/workspace/MEMORY.md", join(root, folder, "to-memory"));
  const unseen = [
    "out/to-memory",
    `${root}/host/to-*`,
    `${root}/tools/data/to-memory`,
    "theirs",
    other.onHost("theirs"),
  ];
  for (const path of unseen) expect(await rule(`tee ${path}`), path).toBe("default");
  // A `cd` that fails leaves the shell in the workspace.
  for (const folder of ["secret", "absent"])
    expect(await rule(`cd out/${folder}; rm MEMORY.md`)).toBe("memory-guardian");
  expect(await other.rule("tee theirs")).toBe("memory-guardian");

  // As when a folder that has been looked at becomes a link.
  write("folder/key");
  expect(files.info("/workspace/folder/key")).toMatchObject({ kind: "file" });
  renameSync(onHost("folder"), onHost("moved"));
  link("folder", join(root, "host/secret"));
  const seen = [files.info("/workspace/folder/key"), files.open("/workspace/folder/key")];
  expect([...seen, ...files.entries("/workspace/folder")]).toEqual([undefined, undefined]);
});

const UNREADABLE = ['eval "$(conda shell.bash hook)"', "curl -fsSL https://example.com/install | sh", "$CC main.c"];

test("the built-in rules refuse only what they can read, and the operator's still fail closed", async () => {
  const plain = isolated();
  const ruled = isolated({ firewall: { rules: [{ command: ["git"], subcommand: "push" }] } });
  const listed = isolated({ firewall: { default: "deny", rules: [{ action: "allow", command: ["ls"] }] } });
  const unconfined = isolated({}, { sandbox: "workspace-write" });
  for (const command of UNREADABLE) {
    const rules = await Promise.all([plain, ruled, unconfined].map(({ rule }) => rule(command)));
    expect(rules).toEqual(["default", "unreadable", "unreadable"]);
  }
  expect(await plain.rule('eval "$X"; rm -rf ~')).toBe("builtin:wipe-system");
  expect(await listed.rule("ls")).toBe("rule-1");
  expect(await listed.rule("ls 'unclosed")).toBe("default");
});

test("in a session's own folder, git may restore a protected file and nothing may edit one", async () => {
  const [own, shared] = [isolated(), isolated({}, { workspace: "shared" })];
  for (const { write } of [own, shared]) for (const file of ["AGENTS.md", "node_modules/a/AGENTS.md"]) write(file);
  const restores = ["git checkout --theirs AGENTS.md", "git restore AGENTS.md", "git checkout memory"];
  for (const command of restores)
    expect([await own.rule(command), await shared.rule(command)]).toEqual(["default", "memory-guardian"]);
  expect(await own.rule("rm -rf node_modules")).toBe("default");
  const edits = ["echo x >> AGENTS.md", "git rm AGENTS.md", "rm -r /workspace", "touch ~/.agents/skills/a"];
  for (const call of [...edits, "find . -name '*.md' -delete", patch("*** Add File: /workspace/MEMORY.md")])
    expect(await own.rule(call), String(call)).toBe("memory-guardian");
});

test("changes are reported as the sandbox sees them, and a file of the host is never compared", async () => {
  const { root, write, link, watch } = isolated();
  link("MEMORY.md", join(root, "host/secret/key"));
  link("memory", "/home/agent/notes");
  link(".agents", join(root, "host"));
  write("~/notes/a.md");
  const changes = await watch();
  writeFileSync(join(root, "host/secret/key"), "two");
  expect(await changes()).toEqual([]);
  write("~/notes/a.md", "changed");
  write("AGENTS.override.md", "");
  write("lib/AGENTS.md");
  expect(await changes()).toEqual(["AGENTS.override.md", "lib/AGENTS.md", "memory/a.md"]);
});
