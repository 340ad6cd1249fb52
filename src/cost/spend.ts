// Prices each model call, adds it to its turn and to the totals, and says when a budget is used up.
import { setTimeout as sleep } from "node:timers/promises";
import { ignore, within } from "../base/async.ts";
import { Refusal, reportFault } from "../base/errors.ts";
import type { Agent, Config } from "../config/schema.ts";
import type { Emit } from "../model/events.ts";
import type { Accounts, Ending, Outcome, TurnRef } from "../model/turn.ts";
import { DAY_MS, type MeasuredCall, type Tokens, UNKNOWN_MODEL, type Usage } from "../model/usage.ts";
import { STORE_RETRY_MS, type Store } from "../store/store.ts";
import type { UsageStore } from "../store/usage.ts";
import { costOf, Prices } from "./prices.ts";

export interface SpendOptions {
  config: Pick<Config, "agents" | "prices">;
  store: Pick<Store, "usage" | "isOutage">;
  replica: string;
  now(): number;
  emit: Emit;
}

/** What a turn has used, with its subagents and on every thread that it was tried on. */
interface Account {
  /** As it was when the turn began. */
  budget: Agent["budget"];
  turnTokens: number;
  turnSteps: number;
  models: Set<string>;
  charges: number;
  /** Settles once its charges so far are stored. They are stored in order. */
  stored: Promise<void>;
  stopped?: Ending;
}

const NO_TOKENS: Tokens = {
  inputTokens: 0,
  cachedInputTokens: 0,
  cacheWriteTokens: 0,
  outputTokens: 0,
  reasoningTokens: 0,
};
const CLOSE_MS = 2000;

export class Spend implements Accounts {
  readonly prices: Prices;
  readonly #accounts = new WeakMap<TurnRef, Account>();
  readonly #unstored = new Set<Promise<void>>();
  /** For each agent, the last day on which its spent budget was announced. */
  readonly #spentOn = new Map<string, number>();
  #closed = false;

  constructor(private readonly options: SpendOptions) {
    this.prices = new Prices(options.config);
  }

  open(turn: TurnRef, model = UNKNOWN_MODEL): void {
    // The price is then at hand when the first call ends.
    this.prices.of(model, this.options.now()).catch(ignore);
    if (!this.#accounts.has(turn)) this.#store(turn, model, Promise.resolve(toUsage(NO_TOKENS, null)));
  }

  charge(turn: TurnRef, { tokens, model = UNKNOWN_MODEL, ...call }: MeasuredCall): void {
    const { now, emit } = this.options;
    const account = this.#accountOf(turn);
    if (call.outcome === "completed") account.turnSteps++;
    if (tokens) account.turnTokens += tokens.inputTokens + tokens.outputTokens;
    const priced = async (): Promise<Usage> => {
      const price = await this.prices.of(model, now()).catch(reportFault(emit, "looking up a price", turn));
      const usage = toUsage(tokens ?? NO_TOKENS, tokens && price ? costOf(tokens, price) : null);
      emit({ type: "model.called", turn, model, ...call, usage });
      return usage;
    };
    this.#store(turn, model, priced());
  }

  overBudget(turn: TurnRef): Ending | undefined {
    const { emit } = this.options;
    const account = this.#accounts.get(turn);
    if (!account || account.stopped) return account?.stopped;
    for (const budget of ["turnTokens", "turnSteps"] as const) {
      const [used, limit] = [account[budget], account.budget[budget]];
      if (limit === undefined || used < limit) continue;
      const what = budget === "turnTokens" ? `used ${used} tokens` : `made ${used} calls to the model`;
      const promptError =
        `The turn was stopped because it had ${what}, and agents.${turn.agent}.budget.${budget} is ${limit}. ` +
        "What it had done is kept. Send another message to go on, or raise that limit.";
      account.stopped = { reason: "budget_exceeded", promptError };
      emit({ type: "budget.exceeded", turn, agent: turn.agent, budget, limit, used });
      break;
    }
    return account.stopped;
  }

  /** Why the agent may start no turn today, if it may not. Under a session's lock, the total is read through it. */
  async spentDay(
    agent: string,
    totals: Pick<UsageStore, "costOfDay"> = this.options.store.usage,
  ): Promise<Refusal | undefined> {
    const { config, now, emit } = this.options;
    const limit = config.agents.get(agent)?.budget.dayUsd;
    if (limit === undefined) return undefined;
    const day = Math.floor(now() / DAY_MS);
    const used = await totals.costOfDay(agent, day);
    if (used < limit) return undefined;
    if (this.#spentOn.get(agent) !== day) emit({ type: "budget.exceeded", agent, budget: "dayUsd", limit, used });
    this.#spentOn.set(agent, day);
    const end = (day + 1) * DAY_MS;
    const message =
      `The agent ${agent} has spent $${Number(used.toFixed(4))} today, and agents.${agent}.budget.dayUsd is ${limit}. ` +
      `It takes turns again at ${new Date(end).toISOString()}.`;
    return new Refusal("budget_exceeded", message, Math.ceil((end - now()) / 1000));
  }

  /** Runs a turn unless the day was spent while it waited. What it used is in the store when this settles. */
  async within(turn: TurnRef, run: () => Promise<Outcome>): Promise<Outcome> {
    const spent = await this.spentDay(turn.agent);
    if (spent) return { reason: "budget_exceeded", promptError: spent.message };
    const outcome = await run();
    await this.stored(turn);
    return outcome;
  }

  /** Settles once what the turn has used so far is in the store. */
  async stored(turn: TurnRef): Promise<void> {
    await this.#accounts.get(turn)?.stored;
  }

  async close(): Promise<void> {
    await within(CLOSE_MS, Promise.all(this.#unstored));
    this.#closed = true;
  }

  #store(turn: TurnRef, model: string, usage: Promise<Usage>): void {
    const { store, replica, now, emit } = this.options;
    const account = this.#accountOf(turn);
    const day = Math.floor(now() / DAY_MS);
    const charge = { turn, number: ++account.charges, day, replica, model, isNewModel: !account.models.has(model) };
    account.models.add(model);
    const write = async (): Promise<void> => {
      for (let attempt = 0; !this.#closed; attempt++) {
        try {
          return await store.usage.add({ ...charge, usage: await usage });
        } catch (error) {
          if (!store.isOutage(error)) return reportFault(emit, "storing a turn's usage", turn)(error);
          if (attempt === 0) reportFault(emit, "storing a turn's usage; trying until it works", turn)(error);
        }
        await sleep(STORE_RETRY_MS, undefined, { ref: false });
      }
    };
    const stored = account.stored.then(write).finally(() => this.#unstored.delete(stored));
    this.#unstored.add(stored);
    account.stored = stored;
  }

  #accountOf(turn: TurnRef): Account {
    const account = this.#accounts.get(turn) ?? {
      budget: this.options.config.agents.get(turn.agent)?.budget ?? {},
      turnTokens: 0,
      turnSteps: 0,
      models: new Set(),
      charges: 0,
      stored: Promise.resolve(),
    };
    this.#accounts.set(turn, account);
    return account;
  }
}

function toUsage({ cacheWriteTokens: _, ...tokens }: Tokens, costUsd: number | null): Usage {
  return { ...tokens, totalTokens: tokens.inputTokens + tokens.outputTokens, costUsd };
}
