// Small pieces that every view uses.

import { h } from "../dom.js";
import { capital, count, scopeName } from "../words.js";
import { icon } from "./icons.js";

const TONES = {
  contention: "amber", bleed: "violet", access: "blue", spill: "red",
  blocked: "red", conflict: "red", rejected: "red", approved: "green", resolved: "green",
  emitted: "amber", observed: "amber", logged: "amber", held: "blue", pending: "blue", repeated: "plain", erased: "red", disputed: "amber",
  contradiction: "amber", contradicted: "amber", suspect: "violet", retracted: "red",
};

export const toneOf = (word) => TONES[word] ?? "plain";
export const badge = (word, tone = toneOf(word)) => h(`span.badge.${tone}`, word);
export const problem = (error, advice) => h("p.callout.red", { role: "alert" }, capital(error.message), advice);
export const scopeTag = (scope) => scope && badge(scopeName(scope), "plain");
export const name = (text) => h("bdi.name", text);

export const heading = (title, summary, back) =>
  h("header.heading", back && h("a.back", { href: back.href }, back.label), h("h1", title), summary && h("p", summary));

export const empty = (symbol, title, ...advice) => h("div.empty", icon(symbol), h("strong", title), h("p", advice));

/** Details in a row, separated by dots. */
export const meta = (...details) => h("span.meta", details.filter(Boolean).map((detail) => h("span", detail)));

/** An OpenTelemetry trace id. One click selects it, to paste into the tracer's search. */
export const traceId = (id) => id && h("span.trace-id", "trace ", h("code", id));

/** A stored value, as the server laid it out. A string is shown in quotes, to tell "1" from 1. */
export function value(display) {
  if (!display) return h("span.value.none", "no value");
  const scrolls = display.text.length > 300 || display.text.split("\n").length > 10;
  return h(`span.value.${display.is_string ? "string" : "json"}`, { tabindex: scrolls && 0 },
    display.is_string ? h("q", display.text) : display.text, display.cut && h("span.cut", " … cut short"));
}

const TAGS = { same: "span", removed: "del", added: "ins" };

/** A value with its differences marked: the whole if it is short, and otherwise the parts that differ. */
export function marked(display, marks = display?.marked) {
  if (!marks?.parts.length) return value(display);
  const part = ({ place, pieces }) => h("div.part", place && h("span.place", place),
    pieces.length ? h(`span.value.${display.is_string ? "string" : "json"}`, pieces.map(({ change, text }) => h(TAGS[change], text))) : h("span.value.none", "not there"));
  return [
    h("div.marked", marks.parts.map(part), marks.more && h("p.cut", "There are more differences than fit here.")),
    !marks.whole && h("details", h("summary", "Whole value"), value(display)),
  ];
}

/** Tells two sessions of one agent apart. */
export const session = (id) => id && h("span.session", "session ", h("bdi", id));

/** Sessions that may need to run again, of `total` in all. */
export const sessions = (some, total = some.length) =>
  h("ul.readers", some.map((each) => h("li", name(each.agent_id), " ", each.session_id && h("code", each.session_id), " ",
    meta(each.project_id && `project ${each.project_id}`, each.user_id && `user ${each.user_id}`))),
    total > some.length && h("li.muted", `and ${count(total - some.length, "other")}`));

export const field = (label, control) => h("label.field", h("span", label), control);

export const table = (label, columns, body) =>
  h("div.card.flush", h("table", { "aria-label": label },
    h("thead", h("tr", columns.map((column) => h("th", { scope: "col" }, column)))), body));
