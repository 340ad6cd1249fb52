import type { Evidence, Verdict } from "./evidence.ts";
import { tally } from "./levels.ts";
import { turnOf } from "./words.ts";

export interface Findings {
  evidence: Evidence;
  verdicts: Verdict[];
}

const MAX_LISTED = 20;
const MAX_DOSSIERS = 3;

export function report({ evidence, verdicts }: Findings): string {
  const { turns } = evidence;
  return [
    `Endings: ${tally(turns.map(({ terminalReason, status }) => terminalReason ?? status))}`,
    `Bindings: ${tally(turns.flatMap(({ binding }) => binding?.decision ?? []))}`,
    ...verdicts.flatMap((verdict) => ["", ...describe(verdict, evidence)]),
  ].join("\n");
}

function describe({ title, examined, violations }: Verdict, evidence: Evidence): string[] {
  const listed = violations.slice(0, MAX_LISTED);
  const suspects = [...new Set(listed.flatMap(({ n }) => n ?? []))].slice(0, MAX_DOSSIERS);
  const details = [
    ...examined.split("\n"),
    ...listed.map(({ n, problem }) => `✗ ${n === undefined ? "" : `turn ${n}: `}${problem}`),
    ...(violations.length > listed.length ? [`✗ and ${violations.length - listed.length} more`] : []),
    ...suspects.flatMap((n) => dossier(n, evidence)),
  ];
  return [`${violations.length === 0 ? "ok  " : "FAIL"}  ${title}`, ...details.map((line) => `      ${line}`)];
}

/** All that is known about a turn, and the turns that came before it in its session. */
function dossier(n: number, { plan, turns, audit, attempts, outages, wire, log }: Evidence): string[] {
  const turn = turns.find(({ message }) => turnOf(message) === n);
  const start = Date.parse(turn?.startedAt ?? "");
  const earlier = turns.filter(
    ({ session, startedAt }) => session === turn?.session && Date.parse(startedAt ?? "") < start,
  );
  const history = earlier.slice(0, 5).map(({ message, binding, terminalReason }) => {
    const { n, fault = "no fault" } = plan[turnOf(message)] ?? {};
    return `${n} (${fault}, ${binding?.decision}, ${terminalReason})`;
  });
  const notifications = wire
    .filter((record) => record.n === n)
    .map(({ at, method, fate }) => `${at - start} ${method}${fate === "passed" ? "" : ` ${fate.toUpperCase()}`}`);
  const kills = outages.filter(({ from, to }) => to >= start && from <= Date.parse(turn?.endedAt ?? ""));
  const facts = [
    ["plan", plan[n]],
    ["turn", turn],
    ["before it, latest first", history.join(", ")],
    ["notifications, in ms from its start", notifications.join(", ")],
    ...kills.map(({ of, from }) => ["killed", `${of} at ${from - start} ms`]),
    ...audit.filter(({ turnId }) => turnId === turn?.id).map((row) => ["audit", row]),
    ...attempts.filter((each) => each.n === n).map(({ id, type, accepted }) => ["webhook", { id, type, accepted }]),
    ...log.filter(({ turnId }) => turnId && turnId === turn?.id).map((line) => ["log", line]),
  ];
  return [`Turn ${n}`, ...facts.map(([name, fact]) => `  ${name}: ${JSON.stringify(fact)}`)];
}
