// A soak in which a fault never struck proves nothing about it.
import { type Evidence, groupBy, type Verdict } from "../evidence.ts";
import { FAULTS, type Fault } from "../plan.ts";

// A kill counts only if some turn was there to feel it.
const FELT_AS: Partial<Record<Fault, string>> = { killed_codex: "codex_exited", killed_gateway: "gateway_restarted" };

export function checkFaults({ plan, injections, wire, turns }: Evidence): Verdict {
  const onTheWire = wire.flatMap(({ n, fate }) => {
    const fault = plan[n]?.fault;
    return fate !== "passed" && fault?.startsWith(fate) ? [{ n, fault }] : [];
  });
  const strikesOf = groupBy([...injections, ...onTheWire], ({ fault }) => fault);
  const plannedOf = groupBy(plan, ({ fault }) => fault);
  const struck = (fault: Fault): number => new Set(strikesOf(fault).map(({ n }) => n)).size;
  const wasFelt = (fault: Fault): boolean =>
    !FELT_AS[fault] || turns.some(({ terminalReason }) => terminalReason === FELT_AS[fault]);
  return {
    title: "Every kind of fault happened",
    examined: FAULTS.map((fault) => `${fault} ${struck(fault)} of ${plannedOf(fault).length} planned`).join("\n"),
    violations: FAULTS.filter((fault) => struck(fault) === 0 || !wasFelt(fault)).map((fault) => ({
      problem: `${fault} never struck a turn`,
    })),
  };
}
