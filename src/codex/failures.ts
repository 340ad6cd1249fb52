// A refusal reaches us in many forms, and some of them look like a broken connection. So the provider's words are read too.
import { EXTRAS, type Extra } from "../model/turn.ts";
import type { Failure } from "./events.ts";
import type { Wire } from "./wire.ts";

interface Cause {
  /** Tried on Codex's kind of error, then the HTTP status if any, then the message: `httpConnectionFailed 404: …`. */
  sign: RegExp;
  advice: string;
  /** A refusal if left out. */
  kind?: Failure["kind"];
}

// Codex makes a stand-in for an absent `.git` or `.aws`, and one sandbox can remove it just as another is starting.
export const SANDBOX_RACE = /bwrap: Can't .*: (No such file|Unable to find)/;

// A sign-in ends each model call that is under way, and each request that is loading the configuration or a thread.
export const SIGNED_IN_MEANWHILE = new RegExp(
  [
    "application network permission was revoked",
    "application network policy is unavailable",
    "account changed while preparing model request",
    "Could not load Guardian policy",
    "Guardian policy changed during startup",
  ].join("|"),
);

/** The first that matches. */
const CAUSES: Cause[] = [
  {
    sign: /too many open files|no space left/i,
    advice: "Codex is out of file descriptors or disk space. Raise its limit, or free some.",
    kind: "setup",
  },
  {
    sign: SANDBOX_RACE,
    advice: "A path went away just as Codex's sandbox was starting. Send the message again.",
    kind: "race",
  },
  {
    sign: SIGNED_IN_MEANWHILE,
    advice: "Codex dropped the model call, as it does when its login changes. Send the message again.",
    kind: "race",
  },
  {
    sign: /^other: (fatal error|failed to (load|read) )/i,
    advice: "Codex could not prepare the turn, so the model was not called. Run `turnkeeper doctor --prompt`.",
    kind: "setup",
  },
  {
    sign: /^unauthorized|^\w+ 401:/,
    advice: "The model provider refused the credentials. Check OPENAI_API_KEY, the Codex login or the provider's key.",
    kind: "setup",
  },
  {
    sign: /^(usage|\w+Spend)LimitExceeded|^\w+ 402:/,
    advice: "The account's quota or spending limit is used up. Raise it, or wait for it to reset.",
    kind: "setup",
  },
  {
    sign: /^contextWindowExceeded|^\w+ 413:|context.?(size|length|window)|(prompt|input|request) (is )?too (long|large)/i,
    advice:
      "The conversation is too long for the model. Send the message again. So that Codex compacts in time, set " +
      "model_context_window in Codex's config.toml below the server's context size, and lower binding.maxContextChars.",
  },
  {
    sign: /^rateLimitExceeded|^\w+ 429:/,
    advice: "The model provider is rate-limiting. Send the message again later, or lower limits.concurrentTurns.",
    kind: "outage",
  },
  {
    sign: /^(serverOverloaded|flexUnavailable|policyCapacityUnavailable)|^\w+ 50[234]:/,
    advice: "The model provider is down or overloaded. Check its status, then send the message again.",
    kind: "outage",
  },
  {
    sign: /^(misalignmentPolicyViolation|inferenceHookDenied|tooManyDenials)/,
    advice: "The model provider stopped the agent under its own policy. Review what it did, then reset the session.",
    kind: "setup",
  },
  {
    sign: /^(cyber|bio)Policy|content.?(filter|policy|management)|usage polic/i,
    advice: "The model provider refused the content under its own policy. Reword the message.",
  },
  {
    sign: /additional_tools|Cannot determine type of 'item'/,
    advice:
      "The server cannot read the requests of Codex's default model. " +
      "Set the agent's model, or model in Codex's config.toml, to one that the server has.",
    kind: "setup",
  },
  {
    sign: /tool call should be 'Input text'|image input/i,
    advice: "The server takes no images. Set features.view_image = false in Codex's config.toml.",
  },
  {
    sign: /^modelNotFound|\bmodel\b.{0,80}(not found|does not exist|not supported)/i,
    advice: "The provider does not know the model. Check the agent's model, and model in Codex's config.toml.",
    kind: "setup",
  },
  {
    sign: /^\w+ 404:/,
    advice: "The provider answered 404. Check its base_url in Codex's config.toml, and the agent's model.",
    kind: "unclear",
  },
  {
    sign: /^\w+ 403:/,
    advice: "The model provider refused the credentials, or a firewall refused the request. Check the key's access.",
    kind: "unclear",
  },
  {
    sign: /jinja|chat.?template|roles must alternate|system message must/i,
    advice:
      "The server's chat template refuses Codex's messages. Start the server with a template that takes any order of roles.",
  },
  {
    sign: /max_output_tokens/,
    advice: "The answer was cut off at the provider's limit on output. Ask for less, or raise that limit.",
  },
  {
    sign: /^internalServerError|^\w+ 5\d\d:|server.error|error occurred while processing/i,
    advice: "The model provider is failing. Check its status, then send the message again.",
    kind: "unclear",
  },
  {
    sign: /error sending request|^\w+ConnectionFailed:/,
    advice: "The connection to the model provider failed. Check the provider's address and the network.",
    kind: "setup",
  },
  {
    sign: /stream closed before|error decoding|idle timeout|^\w+ 408:/,
    advice:
      "The connection to the model provider failed before the response was complete. Check its log, and the network.",
    kind: "unclear",
  },
];

const REFUSED: Omit<Cause, "sign"> = {
  advice: "The model provider refused the request. Its reason follows.",
};

const EXTRA_SIGNS: Record<Extra, RegExp> = {
  effort: /effort|support (reasoning|thinking)/i,
  outputSchema: /schema|response_format|text\.format|grammar/i,
  images: /image|multi.?modal|\bvision\b/i,
};

const MAX_DETAIL_CHARS = 500;

/** Turns Codex's error into a sentence that says what to do, followed by Codex's own words. */
export function explainFailure(error: Wire.TurnError | null): Failure {
  const info = error?.codexErrorInfo ?? "other";
  const [name, details] = typeof info === "string" ? [info] : (Object.entries(info)[0] ?? []);
  const message = (error?.message ?? "no reason given").slice(0, MAX_DETAIL_CHARS).toWellFormed();
  const status = (details as { httpStatusCode?: number | null } | undefined)?.httpStatusCode;
  const evidence = `${name}${status ? ` ${status}` : ""}: ${message}`;
  const { advice, kind = "refusal" } = CAUSES.find(({ sign }) => sign.test(evidence)) ?? REFUSED;
  const blames = EXTRAS.filter((extra) => EXTRA_SIGNS[extra].test(message));
  return { advice: `${advice} Codex said: ${message}`, kind, blames, wasDropped: SIGNED_IN_MEANWHILE.test(message) };
}
