// Follows one Codex process: gives what it says to each thread's `ThreadWork` and running turn, checks every tool
// against the ledger, and carries out the actions. Whoever sends a turn's input tells it so through `expect`.

import { setTimeout as sleep } from "node:timers/promises";
import { ignore, onAbort, within } from "../base/async.ts";
import { reportFault } from "../base/errors.ts";
import { RecentMap } from "../base/recent-map.ts";
import type { CodexEvent, ToolItem, TurnReport } from "../codex/events.ts";
import { scriptOf } from "../codex/shell-words.ts";
import type { Emit } from "../model/events.ts";
import type { WrapMode } from "../model/link.ts";
import { type Accounts, type Ending, isSuccess, type TurnRef } from "../model/turn.ts";
import type { Work } from "../model/work.ts";
import type { Recorder } from "../record/recorder.ts";
import type { Ledger } from "../relay/ledger.ts";
import type { Relay, RelayOwner, Relays } from "../relay/relays.ts";
import { lostTrack, unenforced } from "./endings.ts";
import { LiveTurn, type TurnListener } from "./live-turn.ts";
import { ModelCalls } from "./model-calls.ts";
import { ThreadWork, type WorkEvent } from "./thread-work.ts";
import type { Input } from "./turn-log.ts";
import type { WatchdogTiming } from "./watchdog.ts";

/** What the monitor needs of Codex. All of it is best effort. */
export interface CodexControl {
  caughtUp(): Promise<void>;
  readTurn(threadId: string, turnId: string): Promise<TurnReport | undefined>;
  interrupt(threadId: string, turnId: string): Promise<void>;
  stopCommands(threadId: string, isKept: (id: string) => boolean): Promise<void>;
  unload(threadId: string): Promise<void>;
}

export interface MonitorOptions {
  relays: Relays;
  ledger: Ledger;
  recorder: Recorder;
  spend: Accounts;
  timing: WatchdogTiming;
  /** Set when the Codex is a wrapped client's, which has hooks and interrupts of its own. */
  wraps?: WrapMode;
  /** Marks the turn's workspace as in use, until the returned function is called. */
  holdWorkspace(owner: RelayOwner): () => void;
  emit: Emit;
}

/** A turn whose input is on its way. Its thread's events are kept back until Codex has said which turn it is. */
export interface ExpectedTurn {
  /** `carryOn` starts a Codex turn that goes on from a dropped model call, and gives its id. */
  accepted(
    codexTurnId: string,
    input: Input,
    listener: Omit<TurnListener, "onUpdate">,
    carryOn?: () => Promise<string>,
  ): LiveTurn;
  /** Called once there is no more to hear, or if Codex never took the input. Waits for whatever had to be stopped. */
  close(): Promise<void>;
}

interface Thread {
  work: ThreadWork<Relay>;
  session: string;
  /** Codex counts a new turn after each dropped model call. `codexTurnIds` has them all, and the relay the latest. */
  current?: { relay: Relay; held?: CodexEvent[]; codexTurnIds: string[]; live?: LiveTurn };
  releaseWorkspace?: () => void;
  /** An interrupt waits until then, since a sandbox that is interrupted as it starts can outlive Codex itself. */
  toolStartsBy?: number;
}

const STOP_MS = 3000;
const TOOL_START_MS = 500;
// A command that is just starting outlives an interrupt, and Codex lists it only a moment later.
const LOOK_AGAIN_MS = [500, 3000];
const WARN_AGAIN_MS = 600_000;

export class Monitor {
  /** Under its own id, and those of its subagents' threads. */
  readonly #threads = new Map<string, Thread>();
  readonly #turns = new WeakMap<Relay, { thread: Thread; releaseThread(): void }>();
  /** Kept past a tool's end: for calls that run at once under one id, Codex reports one start and every end. */
  readonly #toolStarts = new RecentMap<string, number>(4096);
  readonly #warnedAt = new RecentMap<string, number>(256);
  readonly #calls = new ModelCalls(
    { onCall: (turn, call) => this.options.spend.charge(turn, call), onMoreWork: (turn) => this.#holdToBudget(turn) },
    (error) => reportFault(this.options.emit, "counting a model call")(error),
  );

  constructor(
    private readonly codex: CodexControl,
    private readonly options: MonitorOptions,
  ) {}

  mayBeActive(threadId: string): boolean {
    return this.#threads.get(threadId)?.work.mayBeActive ?? false;
  }

  /** `releaseThread` is called when the turn no longer needs its thread to be loaded. */
  expect(threadId: string, relay: Relay, releaseThread: () => void): ExpectedTurn {
    const { relays, recorder, timing, wraps, emit } = this.options;
    const { turn } = relay.owner;
    const thread = this.#threads.get(threadId) ?? { work: new ThreadWork<Relay>(threadId), session: turn.session };
    const current: Thread["current"] = { relay, held: [], codexTurnIds: [] };
    thread.current = current;
    this.#threads.set(threadId, thread);
    this.#turns.set(relay, { thread, releaseThread });
    void this.#apply(thread, { type: "asked", owner: relay });
    onAbort(relay.removal.signal, () => {
      void this.#apply(thread, { type: "relayGone", owner: relay, succeeded: relay.ended?.successful === true });
    });

    let stopped: Promise<void> | undefined;
    let carryingOn: Promise<boolean> | undefined;
    const end = (successful: boolean, stop: boolean): void => {
      stopped ??= this.#apply(thread, { type: "ended", owner: relay, stop });
      relay.owner.onCallback = undefined;
      relays.endTurn(relay, successful);
    };
    const replay = (): void => {
      const { held = [] } = current;
      current.held = undefined;
      for (const event of held) this.onEvent(event);
    };
    const follow = (codexTurnId: string, model: string | undefined): void => {
      current.codexTurnIds.push(codexTurnId);
      relay.codexTurnId = codexTurnId;
      relays.introduce(relay, codexTurnId);
      this.#calls.begin(threadId, codexTurnId, turn, model, false);
      void this.#apply(thread, { type: "accepted", owner: relay, turnId: codexTurnId });
    };
    const followNext = async (started: Promise<string>): Promise<boolean> => {
      current.held = [];
      const codexTurnId = await started.catch(ignore);
      if (codexTurnId) follow(codexTurnId, this.#calls.modelOf(threadId));
      replay();
      // An ending that came meanwhile found nothing to interrupt.
      if (codexTurnId && relay.ended) await this.#interrupt(thread, threadId, codexTurnId);
      return codexTurnId !== undefined;
    };
    return {
      accepted: (codexTurnId, input, told, carryOn) => {
        const listener: TurnListener = { ...told, onUpdate: (update) => recorder.tell(relay.owner, update) };
        const runningId = (): string => relay.codexTurnId ?? codexTurnId;
        const read = async (): Promise<TurnReport | undefined> => {
          const id = runningId();
          const report = await this.codex.readTurn(threadId, id);
          await carryingOn;
          return id === runningId() ? report : read();
        };
        const codex = {
          caughtUp: () => this.codex.caughtUp(),
          read,
          interrupt: () => this.codex.interrupt(threadId, runningId()),
          carryOn: carryOn && (() => (carryingOn = followNext(carryOn()))),
        };
        // After the model's failure or a client's own interrupt the turn's commands go on, as they do after a success.
        const onEnding = ({ reason }: Ending): void => {
          const leavesWork = reason === "prompt_error" || (wraps !== undefined && reason === "interrupted");
          end(isSuccess(reason), !isSuccess(reason) && !leavesWork);
        };
        const live = new LiveTurn({
          turn,
          input,
          timing,
          codex,
          emit,
          listener,
          onEnding,
          observes: wraps === "observe",
        });
        current.live = live;
        relay.owner.onCallback = (from, kind) => live.openRequest(kind, !current.codexTurnIds.includes(from));
        this.options.spend.open(turn, input.model);
        follow(codexTurnId, input.model);
        replay();
        return live;
      },
      close: async () => {
        end(false, false);
        await carryingOn;
        await stopped;
        if (current.live && !current.live.log.received) await current.live.consult();
        await this.#calls.settled();
        thread.current = undefined;
        replay();
      },
    };
  }

  /** The turn that runs on a thread, or whose subagent does. */
  relayOn(threadId: string): Relay | undefined {
    return this.#threads.get(threadId)?.current?.relay;
  }

  work(session: string): Work[] {
    const listed = this.#threadsOf(session).flatMap(({ work }) => work.list());
    return listed.map(({ owner: relay, ...work }) => ({ ...work, session, turnId: relay.owner.turn.id }));
  }

  /** The ids of the turns that only wait for the user's reply. */
  waitingTurns(): string[] {
    return [...this.#threads.values()].flatMap(({ current }) =>
      current?.live?.waitsForUser ? [current.relay.owner.turn.id] : [],
    );
  }

  /** Stops what the session's ended turns have left running, or one of them. */
  async stopWork(session: string, turnId?: string): Promise<void> {
    if (this.options.wraps === "observe") return;
    const stopping = this.#threadsOf(session).map((thread) => {
      const owners = thread.work.owners.filter(({ ended, owner }) => ended && (!turnId || turnId === owner.turn.id));
      const stopped = this.#apply(thread, { type: "stop", owners });
      for (const relay of owners) this.options.relays.revoke(relay);
      return stopped;
    });
    await Promise.all(stopping);
  }

  codexExited(how: string): void {
    for (const [threadId, { current }] of this.#threads) {
      current?.live?.codexExited(how);
      this.onEvent({ type: "threadUnloaded", threadId, turnId: undefined });
    }
  }

  onEvent(event: CodexEvent): void {
    const thread = this.#threads.get(event.threadId);
    const current = thread?.current;
    const isOwn = thread?.work.id === event.threadId;
    try {
      if (event.type === "unreadable") throw event.error;
      if (event.type === "warning") this.#warn(event.message, current?.relay);
      else if (event.type === "threadUnloaded") {
        this.#calls.apply(event);
        this.#forget(isOwn ? thread : undefined);
      } else if (isOwn && current?.held) current.held.push(event);
      else {
        if (isOwn && (!event.turnId || current?.codexTurnIds.includes(event.turnId))) current?.live?.apply(event);
        if (!isOwn && isProgress(event)) current?.live?.subagentWorked();
        if (event.turnId !== undefined) this.#follow(event, event.turnId);
        this.#calls.apply(event);
      }
    } catch (error) {
      // Nobody knows what the turn has missed. Other turns have missed nothing.
      reportFault(this.options.emit, "reading Codex's output", current?.relay.owner.turn)(error);
      current?.live?.end(lostTrack(error));
    }
  }

  /** What is followed whether or not the event's turn still runs. */
  #follow(event: CodexEvent, turnId: string): void {
    const { relays, recorder, emit } = this.options;
    const { type, threadId } = event;
    if (type === "turnStarted" && !relays.find(turnId)) this.#turnStarted(threadId, turnId, event.rootTurnId);
    const owner = relays.find(turnId);
    const thread = owner ? this.#turns.get(owner)?.thread : this.#threads.get(threadId);
    const turn = owner?.owner.turn;
    const tell = (work: WorkEvent<Relay>): void => void (thread && this.#apply(thread, work));
    if (owner) recorder.observe(owner.owner, event, threadId !== thread?.work.id);
    if (type === "turnEnded") tell({ type: "codexTurnEnded", threadId, turnId, status: event.report.status });
    if (type === "hookCompleted" && event.failed && event.hook) emit({ type: "hook.failed", turn, hook: event.hook });
    if (type === "itemStarted" && event.item.kind === "tool") this.#enforce(threadId, turnId, event.item);
    if (!owner || !thread || !turn) return;

    // Under the id of a turn that has ended, only a script calls a tool.
    const hasEnded = thread.work.id === threadId && !thread.current?.codexTurnIds.includes(turnId);
    if (type === "callIssued" && event.scriptId) tell({ type: "scriptAwaited", id: event.scriptId });
    if (type === "callReturned" && event.scriptId) tell({ type: "scriptRunning", owner, id: event.scriptId });
    if ("hook" in event && event.hook === "PreToolUse") {
      thread.toolStartsBy = performance.now() + TOOL_START_MS;
      if (hasEnded) tell({ type: "scriptRunning", owner, id: turnId });
    }
    if (!("item" in event) || event.item.kind !== "tool") return;

    const { id, toolName, detail: command, failed } = event.item;
    const start = this.#toolStarts.get(`${turnId}/${id}`);
    if (type === "itemStarted") {
      thread.toolStartsBy = 0;
      this.#toolStarts.set(`${turnId}/${id}`, performance.now());
      if (command !== undefined) tell({ type: "commandStarted", owner, threadId, id, command });
    } else if (start !== undefined) {
      tell({ type: "commandEnded", owner, id });
      this.options.ledger.permits.finished(turn.session, id);
      emit({ type: "tool.finished", turn, toolCallId: id, toolName, failed, durationMs: performance.now() - start });
    }
  }

  /** A turn that is not one of ours is a subagent's, or one that Codex began by itself. */
  #turnStarted(threadId: string, turnId: string, rootTurnId = ""): void {
    const { relays, emit } = this.options;
    const known = this.#threads.get(threadId);
    const owner = known?.work.id === threadId ? undefined : relays.find(rootTurnId);
    const parent = owner && this.#turns.get(owner)?.thread;
    if (parent) {
      if (this.#threads.get(parent.work.id) === parent) this.#threads.set(threadId, parent);
      relays.introduce(owner, turnId);
      this.#calls.begin(threadId, turnId, owner.owner.turn, this.#calls.modelOf(parent.work.id), true);
      void this.#apply(parent, { type: "subagentStarted", owner, threadId, turnId });
      return;
    }
    emit({ type: "turn.unasked", threadId });
    if (known?.work.id === threadId) void this.#apply(known, { type: "unaskedTurnStarted", turnId });
    else void this.codex.interrupt(threadId, turnId);
  }

  /** A turn that has ended keeps its ending, and loses what it had left running. */
  #holdToBudget(turn: TurnRef): void {
    const ending = this.options.wraps === "observe" ? undefined : this.options.spend.overBudget(turn);
    if (!ending) return;
    const running = this.#threadsOf(turn.session).find(({ current }) => current?.relay.owner.turn === turn)?.current;
    if (running && !running.relay.ended?.successful) running.live?.end(ending);
    else void this.stopWork(turn.session, turn.id);
  }

  /** Stops whatever started a tool that was not allowed. */
  #enforce(threadId: string, turnId: string, { id: toolCallId, toolName, detail }: ToolItem): void {
    const { relays, ledger, wraps, emit } = this.options;
    // A client's hook runs beside ours, and can rewrite the command that we are shown.
    const cause = ledger.match(turnId, toolCallId, wraps && detail && scriptOf(detail));
    if (cause === "allowed" || wraps === "observe") return;
    const owner = relays.find(turnId);
    emit({ type: "tool.unenforced", turn: owner?.owner.turn, toolCallId, toolName, cause });
    const thread = this.#threads.get(threadId);
    // A script can outlive its turn and run on the thread of the next, whose hooks are then not to be trusted either.
    if (thread?.work.id === threadId || thread?.current?.relay === owner)
      thread?.current?.live?.end(unenforced(toolName, cause));
    if (thread && owner) void this.#apply(thread, { type: "stop", owners: [owner] });
    else void this.codex.interrupt(threadId, turnId).then(() => this.#stopCommands(threadId));
  }

  /** Settles once what had to be stopped has been, or has had its time. */
  async #apply(thread: Thread, event: WorkEvent<Relay>): Promise<void> {
    const interrupts: Promise<unknown>[] = [];
    const afterwards: (() => Promise<void>)[] = [];
    const owners = new Set([...thread.work.owners, ...("owner" in event ? [event.owner] : [])]);
    const actions = thread.work.apply(event);
    for (const relay of owners)
      if (relay.phase === "gone" || event.type === "unloaded") this.#recordStops(thread, relay);
    for (const action of actions) {
      if (action.type === "interrupt") interrupts.push(this.#interrupt(thread, action.threadId, action.turnId));
      else if (action.type === "stopCommands") afterwards.push(() => this.#stopCommands(action.threadId));
      else if (action.type === "unload") afterwards.push(() => this.#unload(thread, action.threadId));
      else if (action.type === "subagentsChanged") this.options.relays.setSubagents(action.owner, action.count);
      else if (action.type === "releaseThread") this.#releaseThread(action.owner);
      else {
        thread.releaseWorkspace?.();
        const [relay] = action.type === "holdWorkspace" ? thread.work.owners : [];
        thread.releaseWorkspace = relay && this.options.holdWorkspace(relay.owner);
      }
    }
    if (interrupts.length > 0) await Promise.all(interrupts);
    if (afterwards.length > 0) await within(STOP_MS, Promise.all(afterwards.map((step) => step())));
  }

  /** Codex does not always report the end of what is stopped. With no relay, only what the thread lists goes on. */
  #recordStops({ work }: Thread, relay: Relay): void {
    const running = work.list().flatMap(({ owner, id }) => (owner === relay ? [id] : []));
    this.options.recorder.stopAllBut(relay.owner, new Set(running));
  }

  async #interrupt({ current, toolStartsBy = 0 }: Thread, threadId: string, turnId: string): Promise<void> {
    if (toolStartsBy > performance.now()) await sleep(toolStartsBy - performance.now());
    await ((current?.relay.codexTurnId === turnId && current.live?.interrupt()) ||
      within(STOP_MS, this.codex.interrupt(threadId, turnId)));
  }

  /** A relay is remembered long after its turn, and the callback holds the thread's whole configuration. */
  #releaseThread(relay: Relay): void {
    const turn = this.#turns.get(relay);
    if (!turn) return;
    this.#turns.set(relay, { thread: turn.thread, releaseThread: ignore });
    turn.releaseThread();
  }

  #stopCommands(threadId: string): Promise<void> {
    const isKept = (id: string): boolean => this.#threads.get(threadId)?.work.has(id) ?? false;
    for (const ms of LOOK_AGAIN_MS) setTimeout(() => void this.codex.stopCommands(threadId, isKept), ms).unref();
    return this.codex.stopCommands(threadId, isKept);
  }

  // The session's next turn may have begun while the interrupts were awaited.
  #unload(thread: Thread, threadId: string): Promise<void> {
    const isBusyAgain = threadId === thread.work.id && thread.work.hasRunningTurn;
    return isBusyAgain ? this.#apply(thread, { type: "stop", owners: [] }) : this.codex.unload(threadId);
  }

  #forget(thread: Thread | undefined): void {
    if (!thread) return;
    for (const [id, each] of this.#threads) if (each === thread) this.#threads.delete(id);
    void this.#apply(thread, { type: "unloaded" });
  }

  #threadsOf(session: string): Thread[] {
    return [...new Set(this.#threads.values())].filter((thread) => thread.session === session);
  }

  /** Codex repeats most of its warnings for every thread or turn. */
  #warn(message: string, relay: Relay | undefined): void {
    if (performance.now() - (this.#warnedAt.get(message) ?? -WARN_AGAIN_MS) < WARN_AGAIN_MS) return;
    this.#warnedAt.set(message, performance.now());
    this.options.emit({ type: "codex.warning", message, turn: relay?.owner.turn });
  }
}

function isProgress(event: CodexEvent): boolean {
  if (event.type === "pulse") return event.beat === "delta" || event.beat === "item_begun";
  return event.turnId !== undefined && event.type !== "retrying";
}
