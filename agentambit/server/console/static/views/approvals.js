import { h } from "../dom.js";
import { approvalList } from "../parts/approval.js";
import { empty, heading, tabs } from "../parts/basics.js";

export function approvals(page) {
  const decided = () => page.parameters.show === "decided";
  const list = approvalList(page, {
    limit: 20,
    query: () => ({ decided: decided() }),
    nothing: () => decided()
      ? empty("approvals", "No decisions yet", "Each decision is kept here, with who made it and their note.")
      : empty("approvals", "Nothing is waiting for you", "Agents’ questions appear here, as do writes held by ", h("code", "on_contention: hold"), "."),
  });
  const choose = (show) => {
    page.remember({ show });
    list.restart();
  };
  return [
    h("div.top", heading("Approvals", "Questions and held writes, the longest waiting first."),
      tabs("Show", { pending: "Pending", decided: "Decided" }, decided() ? "decided" : "pending", choose)),
    list.element,
  ];
}
