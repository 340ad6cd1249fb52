// The model's side of each planned turn, and its record of what it was shown.
import { randomUUID } from "node:crypto";
import { type Deferred, deferred, within } from "../../src/base/async.ts";
import type { ModelRequest } from "../../src/scripted-model/request.ts";
import { callTool, complete, hang, item, type Step, say } from "../../src/scripted-model/steps.ts";
import type { ModelCall } from "./evidence.ts";
import type { Injections } from "./injections.ts";
import { attachmentOf, DENIED_PROGRAM, fileOf, labelsIn, sentence, TURN_TOKENS, turnOf } from "./labels.ts";
import type { Moment, PlannedTurn } from "./plan.ts";
import type { Subagents } from "./subagents.ts";
import { STUCK_MS, WATCHDOG } from "./timing.ts";
import { TOOL_CALLS } from "./tool-calls.ts";

interface Trigger {
  moment: Moment;
  reached: Deferred<void>;
  injected: Promise<unknown>;
}

const SLEEP_MS = 3_600_000;

export class Model {
  readonly calls: ModelCall[] = [];
  readonly #triggers = new Map<number, Trigger>();
  readonly #steers = new Map<number, Deferred<void>>();

  constructor(
    private readonly plan: PlannedTurn[],
    private readonly subagents: Subagents,
    private readonly injections: Injections,
  ) {}

  /** Settles when the turn reaches its moment. At `called`, the response then waits for `injected`. */
  reaches({ n, moment }: PlannedTurn, injected: Promise<unknown>): Promise<void> {
    const reached = deferred();
    this.#triggers.set(n, { moment, reached, injected });
    return reached.promise;
  }

  /** To be resolved once the gateway has accepted this steered message. */
  steer(n: number): Deferred<void> {
    const accepted = this.#steers.get(n) ?? deferred();
    this.#steers.set(n, accepted);
    return accepted;
  }

  respond({ body, fromSubagent }: ModelRequest): Step[] {
    // Codex adds messages of its own, so the last one need not be what the model was asked.
    const asked = new RegExp(`${fromSubagent ? "task" : "prompt"}#\\d+`, "g");
    const items = body.input.map((each) => JSON.stringify(each));
    const start = items.findLastIndex((each) => each.match(asked));
    const turn = this.plan[turnOf(items[start]?.match(asked)?.join() ?? "")];
    if (!turn) throw new Error(`The model was asked something unplanned: ${items.at(-1)}`);
    const round = body.input.slice(start).filter(({ output }) => output !== undefined).length;
    if (fromSubagent) return this.subagents.respond(turn, round);

    // When a subagent's report is waiting, Codex drops the rest of a response and calls again in the same round.
    const hasBegun = body.input.slice(start).some(({ type, role }) => type === "reasoning" || role === "assistant");
    const call: ModelCall = { n: turn.n, isFirst: round === 0 && !hasBegun, labels: labelsIn(items.join()) };
    this.calls.push(call);
    const steps = this.#toolRounds(turn, call, items[start] ?? "")[round] ?? this.#answer(turn, call);
    const next = this.plan[turn.n + 1];
    if (next?.steers && next.moment === "called") steps.unshift(thinkUntil(this.steer(next.n).promise));
    const trigger = this.#triggers.get(turn.n);
    this.#triggers.delete(turn.n);
    if (!trigger) return steps;
    const reach = (): void => trigger.reached.resolve();
    return trigger.moment === "called" ? [reach, thinkUntil(trigger.injected), ...steps] : [...steps, reach];
  }

  #answer({ n, fault }: PlannedTurn, call: ModelCall): Step[] {
    if (fault === "hung_before_answer")
      return [stamp(call, "hungAt"), say("Let me see.", "commentary"), this.#note(fault, n), hang()];
    const steps = [say(sentence("answer", n)), stamp(call, "answeredAt")];
    return fault === "hung_after_answer" ? [...steps, this.#note(fault, n), hang()] : steps;
  }

  /** The responses that come before the answer. */
  #toolRounds({ n, agent, tool, fault, seed }: PlannedTurn, call: ModelCall, prompt: string): Step[][] {
    const calls = TOOL_CALLS[agent];
    const write = `echo ran >> ${fileOf(n)}`;
    if (fault === "work_after_answer")
      return [[say(sentence("draft", n)), ...calls.slowShell(write, n), this.#note(fault, n)]];
    if (fault === "quiet_tool")
      return [[calls.shell(`sleep ${WATCHDOG.progressIdleMs / 1000 + 1}; ${write}`), this.#note(fault, n)]];
    const spawn = callTool("spawn_agent", { task_name: `task_${n}`, message: sentence("task", n) }, "collaboration");
    switch (tool) {
      case undefined:
        return [];
      case "shell":
        return [[calls.shell(write)]];
      case "denied_shell":
        return [[calls.shell(`echo ran | ${DENIED_PROGRAM} -a ${fileOf(n)}`)]];
      case "patch":
        return [[calls.patch(`*** Begin Patch\n*** Add File: ${fileOf(n)}\n+ran\n*** End Patch\n`)]];
      case "message":
        return [[calls.message(n)]];
      case "attachment": {
        const path = prompt.match(/\/[\w./-]+/g)?.find((each) => each.endsWith(`/${attachmentOf(n, seed).name}`));
        return [[calls.shell(`sha256sum ${path} >> ${fileOf(n)}`)]];
      }
      // It never answers, so it cannot complete before the gateway has stopped it.
      case "over_budget":
        return [
          [calls.shell(write), complete(10, TURN_TOKENS)],
          [say("There is more to do.", "commentary"), hang()],
        ];
      case "report":
        return [[callTool("send_message_to_user_async", { message: sentence("interim", n) })]];
      case "partial_answer": {
        const unsaid = call.labels.includes(`partial#${n}`) ? [] : [say(sentence("partial", n), "partial_answer")];
        return [[...unsaid, calls.shell(write)]];
      }
      case "question":
        return [
          [callTool("request_user_input_async", { questions: [{ title: sentence("interim", n) }] })],
          [callTool("sleep", { duration_ms: SLEEP_MS }, "clock"), stamp(call, "sleptAt")],
        ];
      case "subagent":
        return [[spawn], [callTool("wait_agent", { timeout_ms: STUCK_MS }, "collaboration")]];
      case "late_subagent":
        return [[spawn]];
    }
  }

  #note(...injection: Parameters<Injections["note"]>): Step {
    return () => this.injections.note(...injection);
  }
}

/** On a busy machine a fault can take longer to inject than the watchdog allows a silent model. */
function thinkUntil(condition: Promise<unknown>): Step {
  return async (stream) => {
    const isOver = Promise.race([condition, stream.closed]).then(() => true);
    while (!(await within(WATCHDOG.progressIdleMs / 4, isOver)))
      await item({ type: "reasoning", id: `rs_${randomUUID()}`, summary: [] })(stream);
  };
}

function stamp(call: ModelCall, field: "answeredAt" | "hungAt" | "sleptAt"): Step {
  return () => {
    call[field] = Date.now();
  };
}
