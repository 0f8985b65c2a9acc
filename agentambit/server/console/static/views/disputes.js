import { empty, heading } from "../parts/basics.js";
import { disputeList } from "../parts/dispute.js";
import { CONTROLS, WORDS, filters } from "../parts/filters.js";

export function disputes(page) {
  const { element, query, isSet } = filters(page, { ...WORDS, ...CONTROLS }, ["search", "project"]);
  const nothing = () => isSet()
    ? empty("disputes", "No dispute matches", "Try fewer filters.")
    : empty("approvals", "No open disputes", "When two agents write different values to one key, or contradict each other, both sides appear here.");
  return [
    heading("Disputes", "Your agents disagree on these. Readers are told so until you choose."),
    element, disputeList(page, { limit: 20, query, nothing }),
  ];
}
