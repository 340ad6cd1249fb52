// Stands between the gateway and real Codex, and loses, delays or rewrites what passes.
// Usage: node codex-proxy.mjs FOLDER CODEX ARGS…   FOLDER/rules.json is read again for every line.
import { spawn } from "node:child_process";
import { appendFileSync, readFileSync } from "node:fs";
import { join } from "node:path";

const [folder, program, ...args] = process.argv.slice(2);
const codex = spawn(program, args);
codex.on("close", (code) => process.exit(code ?? 1));
codex.stdin.on("error", () => {});
process.stdin.on("end", () => codex.stdin.end());
process.stdout.on("error", () => {});
process.stderr.on("error", () => {});

function pass(from, input, output) {
  let partial = "";
  input.setEncoding("utf8").on("data", (chunk) => {
    const lines = (partial + chunk).split("\n");
    partial = lines.pop();
    for (const line of lines) handle(from, line, (text) => output.write(`${text}\n`));
  });
}

function handle(from, line, send) {
  appendFileSync(join(folder, `${from}.jsonl`), `${line}\n`);
  const rules = JSON.parse(readFileSync(join(folder, "rules.json"), "utf8"));
  const rule = rules.find((rule) => (rule.from ?? "codex") === from && new RegExp(rule.match).test(line));
  if (!rule) return send(line);
  if (rule.kill) {
    if (!rule.drop) send(line);
    const target = rule.kill === "gateway" ? process.ppid : codex.pid;
    return void setImmediate(() => process.kill(target, "SIGKILL"));
  }
  if (rule.refuse)
    return void process.stdout.write(`${JSON.stringify({ id: JSON.parse(line).id, error: rule.refuse })}\n`);
  if (rule.drop) return;
  const text = rule.replace ? line.replace(new RegExp(rule.replace[0], "g"), rule.replace[1]) : line;
  if (rule.delayMs) setTimeout(send, rule.delayMs, text);
  else send(text);
}

pass("gateway", process.stdin, codex.stdin);
pass("codex", codex.stdout, process.stdout);
pass("pulse", codex.stderr, process.stderr);
