import { h } from "../dom.js";
import { empty, filter, heading } from "../parts/basics.js";
import { disputeList } from "../parts/dispute.js";

export function disputes(page) {
  const list = disputeList(page, {
    limit: 20,
    query: () => ({ search: page.parameters.search }),
    nothing: () => page.parameters.search
      ? empty("disputes", "No dispute matches", "Try a shorter part of the path.")
      : empty("approvals", "No open disputes", "When two agents write different values to one key, their claims appear here side by side."),
  });
  return [
    h("div.top", heading("Disputes", "Your agents disagree on these. Readers are told so until you choose."),
      filter(page, "search", "Find a key", list.restart)),
    list.element,
  ];
}
