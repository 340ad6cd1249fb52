import type { Evidence, Verdict } from "../evidence.ts";
import type { PromiseName } from "../proxy/sabotage.ts";
import { checkAnswers } from "./answer.ts";
import { checkConversations } from "./conversation.ts";
import { checkDecisions } from "./decision.ts";

export function checkPromises(evidence: Evidence): Record<PromiseName, Verdict> {
  return {
    decision: checkDecisions(evidence),
    answer: checkAnswers(evidence),
    conversation: checkConversations(evidence),
  };
}
