/** Short, so that a run sees hundreds of them pass. They keep the order of the defaults. */
export const WATCHDOG = {
  settleMs: 500,
  assistantIdleMs: 1500,
  progressIdleMs: 8000,
  terminalIdleMs: 20_000,
  turnTimeoutMs: 60_000,
};

/** How late a busy machine may be with a deadline. */
export const LATENESS_MS = 10_000;

/** Whatever takes longer than this is stuck, and the run goes on to say so. */
export const PATIENCE_MS = 120_000;
