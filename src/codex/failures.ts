import type { Failure } from "./events.ts";
import type { WireError } from "./wire.ts";

const SIGN_IN =
  "The model provider refused the credentials. Check OPENAI_API_KEY, the Codex login or the provider's key.";
const RATE_LIMIT =
  "The model provider is rate-limiting. Send the message again later, or lower limits.concurrentTurns.";
const QUOTA = "The account's quota or spending limit is used up. Raise it, or wait for it to reset.";
const OUTAGE = "The model provider is failing. Check its status, then send the message again.";
const NETWORK = "The connection to the model provider failed. Check the provider's address and the network.";

const EXTERNAL: Record<string, string> = {
  unauthorized: SIGN_IN,
  rateLimitExceeded: RATE_LIMIT,
  usageLimitExceeded: QUOTA,
  apiKeySpendLimitExceeded: QUOTA,
  projectSpendLimitExceeded: QUOTA,
  organizationSpendLimitExceeded: QUOTA,
  serverOverloaded: OUTAGE,
  internalServerError: OUTAGE,
  httpConnectionFailed: NETWORK,
  responseStreamConnectionFailed: NETWORK,
  responseStreamDisconnected: NETWORK,
  responseTooManyFailedAttempts: NETWORK,
  modelNotFound: "The provider does not know the model. Check the agent's model.",
};

const MAX_DETAIL_CHARS = 500;

/** Turns Codex's error into a sentence that says what to do, followed by Codex's own words. */
export function explainFailure(error: WireError | null | undefined): Failure {
  const info = error?.codexErrorInfo ?? "other";
  const [kind = "other", details] = typeof info === "string" ? [info] : (Object.entries(info)[0] ?? []);
  const message = error?.message ?? "no reason given";
  const external =
    adviceForStatus(details?.httpStatusCode ?? 0) ??
    EXTERNAL[kind] ??
    (/stream disconnected|error sending request/.test(message) ? NETWORK : undefined);
  const advice =
    external ??
    (kind === "contextWindowExceeded"
      ? "The conversation is too long for the model. Send the message again: Codex compacts the thread first."
      : "The model call failed. If it fails again, the session moves to a new thread.");
  return { advice: `${advice} Codex said: ${message.slice(0, MAX_DETAIL_CHARS).toWellFormed()}`, ofThread: !external };
}

function adviceForStatus(status: number): string | undefined {
  if (status === 401 || status === 403) return SIGN_IN;
  if (status === 429) return RATE_LIMIT;
  return status >= 500 ? OUTAGE : undefined;
}
