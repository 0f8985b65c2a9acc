import { h } from "../dom.js";
import { empty, filter, heading } from "../parts/basics.js";
import { TYPES } from "../parts/chart.js";
import { violationList } from "../parts/violation.js";

export function violations(page) {
  const query = () => {
    const { type, action, namespace, search } = page.parameters;
    return { type, action, namespace, search };
  };
  const nothing = ({ caught_up }) => {
    if (!caught_up) return empty("violations", "Still reading", "Matches will appear as they are found.");
    if (Object.values(query()).some(Boolean)) return empty("violations", "No violation matches", "Try fewer filters.");
    return empty("approvals", "No violations", "Clashing writes, reads across scopes and refusals appear here as they happen.");
  };
  const list = violationList(page, { limit: 50, query, nothing });
  return [
    heading("Violations", "Every broken rule as it happens, newest first."),
    h("div.filters", { role: "search" },
      filter(page, "search", "Key or agent", list.restart),
      filter(page, "namespace", "Namespace", list.restart),
      filter(page, "type", "Type", list.restart, TYPES),
      filter(page, "action", "Action", list.restart, ["emitted", "blocked", "held", "observed"])),
    list.element,
  ];
}
