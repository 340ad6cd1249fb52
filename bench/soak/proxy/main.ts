// Stands between the gateway and real Codex. Usage: node main.js ORDERS_FILE
import { spawn } from "node:child_process";
import { openSync, readFileSync, writeSync } from "node:fs";
import { ignore } from "../../../src/base/async.ts";
import { onLines } from "../../../src/base/lines.ts";
import { bundledCodex } from "../../../src/codex/binary.ts";
import type { PlannedTurn } from "../plan.ts";
import { turnOf } from "../words.ts";
import type { Message } from "./message.ts";
import { type PromiseName, SABOTAGE, type Sabotage } from "./sabotage.ts";
import { ThreadWire } from "./thread-wire.ts";

export interface Orders {
  plan: PlannedTurn[];
  broken?: PromiseName;
  /** The file that takes a `WireRecord` for each notification. */
  journal: string;
}

const orders: Orders = JSON.parse(readFileSync(process.argv[2] ?? "", "utf8"));
const sabotage: Sabotage = orders.broken ? SABOTAGE[orders.broken] : {};
const journal = openSync(orders.journal, "a");
const threads = new Map<string, ThreadWire>();
const codex = spawn(bundledCodex(), ["app-server"]);

function toGateway(line: string): void {
  process.stdout.write(`${line}\n`);
}

function fromGateway(line: string): void {
  const message: Message = JSON.parse(line);
  const { threadId = "", input } = message.params ?? {};
  if (message.method === "turn/start") {
    const thread = threads.get(threadId) ?? new ThreadWire(toGateway);
    threads.set(threadId, thread);
    thread.begin(orders.plan[turnOf(input?.[0]?.text ?? "")]);
  }
  sabotage.alterRequest?.(message);
  codex.stdin.write(`${JSON.stringify(message)}\n`);
}

function fromCodex(line: string): void {
  const message: Message = JSON.parse(line);
  const { id, method = "", params } = message;
  const thread = id === undefined ? threads.get(params?.threadId ?? "") : undefined;
  if (thread?.turn) {
    const fate = sabotage.hides?.(message) ? "dropped" : thread.carry(method, line);
    const name = params?.item ? `${method}:${params.item.type}` : method;
    writeSync(journal, `${JSON.stringify({ at: Date.now(), n: thread.turn.n, method: name, fate })}\n`);
  } else toGateway(sabotage.alterReply?.(line) ?? line);
}

// Either side can be killed in the middle of a line.
function whole(handle: (line: string) => void): (line: string) => void {
  return (line) => {
    try {
      handle(line);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
    }
  };
}

for (const pipe of [codex.stdin, process.stdout, process.stderr]) pipe.on("error", ignore);
onLines(process.stdin, whole(fromGateway));
onLines(codex.stdout, whole(fromCodex));
codex.stderr.on("data", (pulse) => sabotage.hidesPulse || process.stderr.write(pulse));
process.stdin.on("end", () => codex.stdin.end());
codex.on("exit", (code) => process.exit(code ?? 1));
