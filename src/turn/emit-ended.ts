import type { Emit } from "../events.ts";
import type { StoredTurn } from "../store/turn-rows.ts";

/** Whoever commits a turn's ending emits it, so that it is emitted once. */
export function emitEnded(emit: Emit, { turn, ref }: StoredTurn, model?: string): void {
  const { terminalReason: reason, promptError, usage, createdAt, message, reply } = turn;
  if (reason === null) return;
  const durationMs = Date.now() - Date.parse(createdAt);
  emit({
    type: "turn.ended",
    turn: ref,
    reason,
    promptError,
    usage,
    model: model ?? null,
    exchange: { message, reply },
    durationMs,
  });
}
