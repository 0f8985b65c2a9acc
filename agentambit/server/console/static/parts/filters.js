// The command line's filters, as one form for Disputes, Violations and Audit.

import { h } from "../dom.js";
import { href } from "../page.js";
import { scopeName } from "../words.js";
import { TYPES } from "./chart.js";
import { choice, search } from "./forms.js";

const anyOf = (words) => ({ "": "All", ...Object.fromEntries(words.map((word) => [word, word])) });
const text = (label, attributes) => (page, key) => search(page, key, label, attributes);
const among = (label, words) => (page, key) => choice(page, key, label, anyOf(words));

export const CONTROLS = {
  namespace: text("Namespace", { list: "namespace-names" }),
  key: text("Exact key or path"),
  since: text("Since", { placeholder: "7d or UTC date" }),
  until: text("Until", { placeholder: "7d or UTC date" }),
  agent: text("Agent"),
  project: text("Project"),
  user: text("User"),
  session: text("Session"),
  policy: among("Policy", ["shared", "isolated"]),
};
export const WORDS = { search: text("Search", { placeholder: "Key or name" }) };
export const OF_VIOLATIONS = {
  type: among("Type", TYPES),
  outcome: among("Action", ["emitted", "blocked", "held", "observed"]),
  op: among("Operation", ["read", "write"]),
};
export const OF_EVENTS = {
  op: among("Operation", ["read", "write", "delete", "list", "assert", "annotate", "expire", "archive", "report", "decide", "dismiss", "erase", "retract"]),
  outcome: among("Outcome", ["ok", "miss", "conflict", "emitted", "logged", "blocked", "held", "observed"]),
};

/** The form, with the controls named in `first` always on show, and the `query` that it makes. */
export function filters(page, controls, first) {
  const keys = Object.keys(controls);
  const rest = keys.filter((key) => !first.includes(key));
  const draw = (some) => h("div.filters", some.map((key) => controls[key](page, key)));
  const query = () => Object.fromEntries([...keys, "scope"].map((key) => [key, page.parameters[key]]));
  const { scope } = page.parameters;
  const everywhere = (event) => (event.currentTarget.href = href(page.view, { ...query(), scope: null }));
  const element = h("div.search", { role: "search" }, draw(first),
    h("details", { open: rest.some((key) => page.parameters[key]) }, h("summary", "More filters"), draw(rest)),
    scope && h("p.muted", "Only in ", h("strong", scopeName(scope)), ". ", h("a", { href: href(page.view), onclick: everywhere }, "Show every scope")));
  return { element, query, isSet: () => Object.values(query()).some(Boolean) };
}
