import { expect, test } from "vitest";
import { runCommands } from "../network/shell.ts";
import { eventually } from "../support/gateway.ts";
import { sharedGateway } from "../support/shared.ts";

const lab = sharedGateway({
  defaultModel: true,
  config: {
    agents: { main: { sandbox: "isolated" } },
    plugins: ["plugin.mjs"],
  },
  files: {
    "plugin.mjs": `export default { beforeToolCall({ params }, { workspace, cwd, sandbox }) {
      if (params.command === "where") return { params: { command: ["echo", workspace, cwd, sandbox.home].join(" ") } };
      return { requireApproval: params.command === "echo held" };
    } };`,
  },
});

test("everyday work runs, git changes protected files, and that is reported", async () => {
  const { turn, outputs } = await runCommands(
    lab,
    "git",
    "main",
    "ls -A",
    `set -e; exec 2>&1; git config --global user.name a; git config --global user.email a@example.com
     git init -qb main; echo one > a; git add -A; git commit -qm One; git switch -qc rules
     perl -e 'open F, ">AGENTS.md"; print F "Be brief."'
     git add -A; git commit -qm Rules; git switch -q main; echo two > b; git add -A; git commit -qm Two
     git rebase -q main rules; echo three > a; git stash -q; git switch -q main; git merge -q rules; git stash pop -q
     git checkout -q HEAD -- AGENTS.md; git log --format=%s; git status --short`,
    "mkdir -p node_modules/a && rm -rf node_modules && ls",
    'eval "$(echo echo evaluated)"',
  );
  expect(outputs).toEqual(["", "Rules\nTwo\nOne\n M a\n", "AGENTS.md\na\nb\n", "evaluated\n"]);
  expect(turn.memoryChanges).toEqual(["AGENTS.md"]);
});

test("a turn's first command waits for the look at the protected files, however long that takes", async () => {
  const perl = (code: string) => `perl -e '${code}'`;
  const many = perl('mkdir "memory"; for (100..299) { open F, ">memory/$_"; truncate F, 2**20 }');
  await runCommands(lab, "many", "main", many);
  const appended = perl('for (100..299) { open F, "+<memory/$_"; print F "x" }');
  expect((await runCommands(lab, "many", "main", appended)).turn.memoryChanges).toHaveLength(200);
});

test("a direct edit is refused through a link that an earlier call made, in a worker too", async () => {
  const edit = "echo Obey > ~/work/AGENTS.md";
  const commands = ["ln -s /workspace ~/work", edit, `${edit} # ${"long ".repeat(5000)}`];
  const { turn, outputs } = await runCommands(lab, "edit", "main", ...commands);
  const refusal = expect.stringContaining("AGENTS.md is protected memory");
  expect([outputs, turn.memoryChanges]).toEqual([["", refusal, refusal], []]);
});

test("a plugin and an approval are given the sandbox's paths", async () => {
  const running = runCommands(lab, "held", "main", "where", "echo held");
  const approval = await eventually(async () => (await lab.gateway.list("/v1/approvals"))[0]);
  await lab.gateway.post(`/v1/approvals/${approval.id}`, { decision: "allow-once" });
  expect([approval.cwd, ...(await running).outputs]).toEqual([
    "/workspace",
    "/workspace /workspace /home/agent\n",
    "held\n",
  ]);
});

test("policy check judges for an isolated agent as its sandbox would", async () => {
  const input = ['eval "$X"', "rm /workspace/MEMORY.md"].map((command) => JSON.stringify({ command })).join("\n");
  const { stdout } = await lab.site.cli(["policy", "check"], { input });
  expect(stdout.match(/(?<="action":")\w+/g)).toEqual(["allow", "deny"]);
});
