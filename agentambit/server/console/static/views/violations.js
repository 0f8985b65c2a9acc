import { empty, heading } from "../parts/basics.js";
import { CONTROLS, OF_VIOLATIONS, WORDS, filters } from "../parts/filters.js";
import { violationList } from "../parts/violation.js";

export function violations(page) {
  const { element, query, isSet } = filters(page, { ...WORDS, ...CONTROLS, ...OF_VIOLATIONS }, ["search", "namespace", "type", "since"]);
  const nothing = () => isSet()
    ? empty("violations", "No violation matches", "Try fewer filters.")
    : empty("approvals", "No violations", "Clashing writes, reads across scopes and refusals appear here as they happen.");
  return [heading("Violations", "Every broken rule, newest first."), element, violationList(page, { limit: 50, query, nothing })];
}
