import { h } from "../dom.js";
import { approvalList } from "../parts/approval.js";
import { empty, heading } from "../parts/basics.js";
import { tabs } from "../parts/forms.js";

export function approvals(page) {
  const decided = () => page.parameters.show === "decided";
  const nothing = () => decided()
    ? empty("approvals", "No decisions yet", "Each decision is kept here, with who made it and their note.")
    : empty("approvals", "Nothing is waiting for you", "Agents’ questions appear here, as do writes held by ", h("code", "on_contention: hold"), ".");
  return [
    h("div.top", heading("Approvals", "Questions and held writes, the longest waiting first."),
      tabs(page, "show", "Show", { pending: "Pending", decided: "Decided" })),
    approvalList(page, { limit: 20, query: () => ({ decided: decided() }), nothing }),
  ];
}
