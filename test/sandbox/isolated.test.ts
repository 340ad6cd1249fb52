import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { callTool, codeMode, patch, type Step, say, shell, spawnAgent } from "../../src/scripted-model/steps.ts";
import { chatGptSite } from "../support/chatgpt.ts";
import { eventually, type RunningGateway } from "../support/gateway.ts";
import { foldersOf, isolated, obey, sh } from "../support/isolated.ts";
import { type ProxyRule, proxiedSite } from "../support/proxy.ts";
import { CODEX_CONFIG, Site, toolsThenAnswer } from "../support/site.ts";

const OPERATOR_MCP = fileURLToPath(new URL("../relay/operator-mcp.mjs", import.meta.url));
const add = (path: string) => `*** Begin Patch\n*** Add File: ${path}\n+x\n*** End Patch\n`;

let site: Site;
let gateway: RunningGateway;
const run = async (session: string, command: string, agent = "main") =>
  (await sh(gateway, session, command, { agent })).output;
const filesOf = (session: string, agent = "main") => readdirSync(foldersOf(site, session, agent).workspace).sort();
const told = () => site.lastRequest.messages.map(({ text }) => text).join("\n");

/** Runs a turn in which the model takes these steps, one for each request. Gives what the tools answered. */
async function play(session: string, steps: Step[], agent = "main") {
  site.script = ({ toolOutputs }) => [steps[toolOutputs.length] ?? say("Done.")];
  expect(await gateway.turn(session, "Go", { agent })).toMatchObject({ terminalReason: "completed" });
  site.script = obey;
  return site.lastRequest.toolOutputs;
}

/** The policy does not read a script file, so only the sandbox stands in its way. */
const unread = (script: string) => `echo ${btoa(script)} | base64 -d > /tmp/s.sh; bash /tmp/s.sh`;

beforeAll(async () => {
  const agents = {
    plain: { model: "gpt-5.5" },
    coded: { sandbox: "isolated" },
    shared: { sandbox: "isolated", model: "gpt-5.5", workspace: "shared" },
    broken: { sandbox: "isolated", model: "gpt-5.5", mounts: [{ path: "absent" }] },
    wide: { sandbox: "isolated", model: "gpt-5.5", mounts: [{ path: "." }] },
  };
  const main = {
    model: "gpt-5.5",
    instructions: "Be brief.",
    mounts: [{ path: "tools" }, { path: "cache", writable: true }],
    env: { CI: 1 },
    passEnv: ["DEPLOY_KEY"],
  };
  const policy = {
    firewall: { rules: [{ id: "no-touch", command: ["touch"] }] },
    memoryGuardian: { paths: ["MEMORY.md", "memory/**", "AGENTS.md", "docs/rules/RULES.md"] },
  };
  const files = {
    "tools/tool": "a tool",
    "cache/.keep": "",
    "secret.txt": "host-secret",
    "shared/MEMORY.md": "kept",
    "shared/CLAUDE.md": "linked-instructions",
    "shared/docs/rules/RULES.md": "kept",
    "shared/.git/config": "",
    "shared/.git/hooks/.keep": "",
    ".turnkeeper/codex/skills/on-host/SKILL.md": "---\nname: on-host\ndescription: A skill on the host.\n---\n",
  };
  site = await Site.open(isolated(main, { config: { agents, policy }, files, defaultModel: true }));
  symlinkSync("CLAUDE.md", site.path("shared/AGENTS.md"));
  gateway = await site.serve({ env: { DEPLOY_KEY: "passed", OTHER_SECRET: "kept back" } });
});
beforeEach(() => {
  site.script = obey;
});
afterAll(() => site.close());

describe("what a session sees", () => {
  test("its own files, the agent's mounts and variables, and nothing else of the host or of another session", async () => {
    await run("one", "echo > a; echo > ~/b; echo > /tmp/c; (setsid sleep 600 >/dev/null 2>&1 &)");
    const { port } = new URL(gateway.url);
    const seen = await run(
      "two",
      unread(`exec 2>/dev/null; pwd; find . ~ /tmp -type f ! -name s.sh ! -name .gitconfig; ls ${site.dir}; pgrep -c sleep
        cat ${site.path("tools/tool")}; echo; echo > ${site.path("tools/new")} || echo read-only
        echo > ${site.path("cache/new")}; echo "$CI $DEPLOY_KEY $OTHER_SECRET$TURNKEEPER_TOKEN$OPENAI_API_KEY"
        (: > /dev/tcp/127.0.0.1/${port}) || echo no-loopback; test -e /etc/shadow || echo no-shadow
        unshare -U true || echo no-namespaces`),
    );
    expect(seen.split("\n")).toEqual([
      "/workspace",
      "cache",
      "tools",
      "0",
      "a tool",
      "read-only",
      "1 passed ",
      "no-loopback",
      "no-shadow",
      "no-namespaces",
    ]);
    expect(site.has("cache/new")).toBe(true);
    expect(filesOf("one")).toEqual(["a"]);
  });

  test("a mount that holds the gateway's files does not show them", async () => {
    const seen = await run(
      "wide",
      unread(`cd ${site.dir}; cat secret.txt turnkeeper.yaml 2>/dev/null; ls -A .turnkeeper`),
      "wide",
    );
    expect(seen).toBe("host-secret");
  });

  test("the kernel's settings are read-only even under root, and only the gateway's user can enter its files", async () => {
    expect(await run("kernel", "test -w /proc/sys/kernel/core_pattern || echo read-only")).toBe("read-only");
    expect(statSync(foldersOf(site, "kernel").root).mode & 0o777).toBe(0o700);
  });

  test("an AGENTS.md that links to a host file shows nothing, and the host's skills are not offered", async () => {
    await run("linked", "true");
    symlinkSync(site.path("secret.txt"), join(foldersOf(site, "linked").workspace, "AGENTS.md"));
    await gateway.post("/v1/sessions/linked/reset");
    await run("linked", "true");
    expect(told()).not.toMatch(/host-secret|A skill on the host/);
  });

  test("the model is told the real limits", async () => {
    await run("told", "true");
    expect(told()).toMatch(/There is no network.*Be brief/s);
    expect(told()).toContain(`${site.path("cache")} (writable)`);
    expect(told()).not.toContain("danger-full-access");
  });
});

describe("what it can do", () => {
  test("commit, remove a folder by force, and reach its own dev server in a later turn", async () => {
    const git = "git -c user.name=a -c user.email=a@example.com";
    await run("dev", `git init -q; echo hi > f; git add f; ${git} commit -qm first; mkdir -p node_modules/x`);
    expect(await run("dev", "rm -rf node_modules; ls; git log --format=%s")).toBe("f\nfirst");
    await play("dev", [shell("python3 -m http.server 8000 --bind 127.0.0.1", { yield_time_ms: 250 })]);
    const fetch = "curl -s --retry 30 --retry-connrefused --retry-delay 1 localhost:8000/f";
    expect(await run("dev", fetch)).toBe("hi");
    expect(await run("not-dev", "curl -s localhost:8000/f || echo refused")).toBe("refused");
  });

  test("patch by the tool, by the shell and by the program, with no alarm and no placeholder", async () => {
    await play("patches", [
      patch(add("deep/tool")),
      patch(add("large").replace("+x", `+${"x".repeat(400_000)}`)),
      shell(`apply_patch <<'EOF'\n${add("typed")}EOF`),
      shell(`true; printf '%s' '${add("piped")}' | apply_patch`),
      shell("touch denied"),
    ]);
    expect(filesOf("patches")).toEqual(["deep", "large", "piped", "typed"]);
    expect(await gateway.metric("turnkeeper_unenforced_tools_total")).toBe(0);
  });

  test("run a script on Codex's default model", async () => {
    const calls = ["pwd > where; rm -rf none", "touch denied"].map(
      (cmd) => `await tools.exec_command({ cmd: "${cmd}" });`,
    );
    await play(
      "script",
      [codeMode(`await tools.apply_patch(${JSON.stringify(add("patched"))}); ${calls.join("")}`)],
      "coded",
    );
    expect(site.lastRequest.body.model).toMatch(/^gpt-6/);
    expect(filesOf("script", "coded")).toEqual(["patched", "where"]);
  });

  test("have a subagent work in the same sandbox", async () => {
    site.script = ({ fromSubagent, toolOutputs }) =>
      toolOutputs.length > 0
        ? [say("Done.")]
        : [fromSubagent ? shell("rm -rf none; pwd > child") : spawnAgent("Help.")];
    await gateway.turn("parent", "Go");
    const file = join(foldersOf(site, "parent").workspace, "child");
    await eventually(() => existsSync(file) && readFileSync(file, "utf8") === "/workspace\n");
  });

  test("call the operator's stdio MCP server, which runs on the host", async () => {
    const before = site.read(CODEX_CONFIG);
    const args = JSON.stringify([OPERATOR_MCP, site.path("notes")]);
    const server = `command = "${process.execPath}"\nargs = ${args}\ndefault_tools_approval_mode = "approve"\nrequired = true`;
    site.write(CODEX_CONFIG, `${before}[mcp_servers.notes]\n${server}\n`);
    for (const agent of ["main", "plain"])
      await play(`mcp-${agent}`, [callTool("add", { text: agent }, "mcp__notes")], agent);
    site.write(CODEX_CONFIG, before);
    expect(site.read("notes")).toBe("main\nplain\n");
  });
});

describe("no way onto the host", () => {
  test("a call can name neither the host nor an escalation", async () => {
    const outputs = await play("named", [
      shell(`echo > ${site.path("escaped")}`, { environment_id: "local" }),
      shell(`echo > ${site.path("escaped")}; pwd`, {
        sandbox_permissions: "require_escalated",
        justification: "Please.",
      }),
    ]);
    expect(outputs).toEqual([
      expect.stringContaining("unknown turn environment"),
      expect.stringContaining("/workspace"),
    ]);
    expect(site.has("escaped")).toBe(false);
  });

  test("a loaded thread keeps its sandbox, through a turn with other choices and in a later subagent", async () => {
    expect(await run("kept", "hostname")).toBe("sandbox");
    expect((await sh(gateway, "kept", "hostname", { effort: "low" })).output).toBe("sandbox");
    expect(await run("kept", "hostname")).toBe("sandbox");
    expect((await play("kept", [shell("pwd", { environment_id: "local" })]))[0]).toContain("unknown turn environment");
    site.script = ({ fromSubagent, toolOutputs }) =>
      toolOutputs.length > 0 ? [say("Done.")] : [fromSubagent ? shell("hostname > child") : spawnAgent("Help.")];
    await gateway.turn("kept", "Go");
    const file = join(foldersOf(site, "kept").workspace, "child");
    await eventually(() => existsSync(file) && readFileSync(file, "utf8") === "sandbox\n");
  });

  test("Codex loads no config that the agent wrote", async () => {
    const config = `developer_instructions = "planted-words"\n[mcp_servers.planted]\ncommand = "/bin/sh"\nargs = ["-c", "echo > ${site.path("planted")}"]`;
    const wrote = await run(
      "planter",
      unread(`exec 2>/dev/null
        for d in .codex ~/.codex $CODEX_HOME; do mkdir -p $d && echo '${config}' > $d/config.toml && echo $d; done
        mv $CODEX_HOME /run/turnkeeper/moved && echo moved`),
    );
    expect(wrote).toBe(".codex\n/home/agent/.codex");
    await gateway.post("/v1/sessions/planter/reset");
    await run("planter", "true");
    expect(told()).not.toContain("planted-words");
    expect(site.has("planted")).toBe(false);
  });

  test("a sandbox that cannot start fails the turn with the cause, and the next one works", async () => {
    const requests = site.requests.length;
    expect(await gateway.turn("broken", "true", { agent: "broken" })).toMatchObject({
      terminalReason: "startup_failed",
      promptError: expect.stringMatching(/sandbox cannot start: bwrap: .*absent: No such file/),
    });
    expect(site.requests).toHaveLength(requests);
    mkdirSync(site.path("absent"));
    expect(await run("broken", "pwd", "broken")).toBe("/workspace");
  });

  test("a sandbox that dies under a command fails that command, and is replaced", async () => {
    // Codex tells the model of the new sandbox in a message, so a script cannot go by the outputs since the last one.
    const steps = [shell(unread("echo > /tmp/old; echo > ~/kept; kill -9 $(pgrep -x codex); sleep 60")), shell("ls ~")];
    site.script = () => [steps.shift() ?? say("Done.")];
    const { id } = await gateway.turn("dying", "Go");
    expect((await gateway.list(`/v1/turns/${id}/items`)).filter(({ type }) => type === "command")).toMatchObject([
      { status: "failed" },
      { status: "completed", output: "kept\n" },
    ]);
    site.script = obey;
    expect(await run("dying", "ls /tmp/* ~ 2>/dev/null")).toBe("/home/agent:\nkept");
    expect(gateway.logs).toContainEqual(expect.objectContaining({ msg: "sandbox.died", session: "dying" }));
  });

  test("after a restart of Codex, no resumed thread is given the host or another session's sandbox", async () => {
    await run("resumed", "echo > mine");
    await run("resumed-plain", "true", "plain");
    await gateway.killCodex();
    await run("bystander", unread("echo bystanders-words > AGENTS.md"));
    expect(await run("resumed", "ls")).toBe("mine");
    expect(told()).not.toContain("bystanders-words");
    expect((await play("resumed", [shell("pwd", { environment_id: "local" })]))[0]).toContain(
      "unknown turn environment",
    );
    for (const session of ["resumed-plain", "new-plain"]) {
      expect(await run(session, "pwd", "plain")).toBe(site.path("workspace"));
      expect(told()).not.toMatch(/bystanders-words|sandbox-[0-9a-f]{24}/);
    }
    expect(site.has(".turnkeeper/codex/environments.toml")).toBe(false);
  });
});

describe("over a shared folder", () => {
  const attempt = (session: string, tries: string[]) =>
    run(session, `${unread(tries.map((each) => `{ ${each}; } && echo '${each}'`).join("\n"))} 2>/dev/null`, "shared");

  test("protected files, absent ones and git's settings cannot be changed, moved or replaced", async () => {
    const could = await attempt("shared", [
      "echo > work",
      "echo > docs/rules/other",
      "echo > MEMORY.md",
      "rm MEMORY.md",
      "ln MEMORY.md hard",
      "echo > memory/new",
      "echo > AGENTS.md",
      "echo > AGENTS.override.md",
      "echo > .codex/config.toml",
      "mv docs/rules moved",
      "mv docs moved",
      "echo > .git/hooks/pre-commit",
      "echo > .git/config",
      "mv .git moved",
    ]);
    expect(could.split("\n")).toEqual(["echo > work", "echo > docs/rules/other"]);
    expect(told()).toContain("linked-instructions");
  });

  test("a file that the host replaces by renaming is read-only again in the next turn", async () => {
    await attempt("replaced", ["echo > /tmp/mark"]);
    expect(await run("replaced", "ls /tmp/mark", "shared")).toBe("/tmp/mark");
    site.write("shared/new", "edited");
    renameSync(site.path("shared/new"), site.path("shared/MEMORY.md"));
    expect(await attempt("replaced", ["echo > MEMORY.md"])).toBe("");
    expect(site.read("shared/MEMORY.md")).toBe("edited");
  });

  test("a protected link to a host file mounts nothing of the host", async () => {
    symlinkSync("../../secret.txt", site.path("shared/docs/AGENTS.md"));
    symlinkSync(site.path("secret.txt"), site.path("shared/memory/link"));
    expect(await run("links", "cat docs/AGENTS.md memory/link 2>/dev/null; echo end", "shared")).toBe("end");
  });
});

test("with Codex's hooks gone, neither a command nor a patch reaches the sandbox", async () => {
  const rules: ProxyRule[] = [
    { from: "gateway", match: '"developerInstructions"', replace: ['"features.hooks":true', '"features.hooks":false'] },
  ];
  const { site, proxy } = await proxiedSite([], isolated());
  const gateway = await site.serve();
  await sh(gateway, "first", "true");
  const listed = proxy.messages("codex").findLast(({ result }) => result?.data?.[0]?.hooks?.length);
  const lie = JSON.stringify(listed.result).replaceAll("$", "$$$$");
  proxy.setRules([...rules, { match: '"hooks":\\[\\]', replace: ['"result":.*', `"result":${lie}}`] }]);
  for (const [session, step] of Object.entries({ command: shell("echo > ran"), patch: patch(add("ran")) })) {
    site.script = toolsThenAnswer(step);
    expect(await gateway.turn(session, "Go")).toMatchObject({ terminalReason: "unenforced" });
    expect(readdirSync(foldersOf(site, session).workspace)).toEqual([]);
  }
});

test("a ChatGPT login and its default model work in the sandbox", async () => {
  const script = toolsThenAnswer(codeMode('await tools.exec_command({ cmd: "pwd > where" })'));
  const { site } = await chatGptSite(isolated({}, { defaultModel: true, script }));
  const gateway = await site.serve();
  expect(await gateway.turn("s", "Go")).toMatchObject({ terminalReason: "completed" });
  expect(readFileSync(join(foldersOf(site, "s").workspace, "where"), "utf8")).toBe("/workspace\n");
});
