// Small pieces that every view uses.

import { fill, h } from "../dom.js";
import { capital, scopeName } from "../words.js";
import { icon } from "./icons.js";

const TONES = {
  contention: "amber", bleed: "violet", access: "blue", spill: "red",
  blocked: "red", conflict: "red", rejected: "red", approved: "green", resolved: "green",
  emitted: "amber", observed: "amber", logged: "amber", held: "blue", pending: "blue", disputed: "amber",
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

/** One of several values to tell apart: what sets it apart comes first, if the server says. */
export const rival = (display) =>
  display?.excerpt
    ? [h("span.value.json.excerpt", { tabindex: display.excerpt.length > 300 && 0 }, display.excerpt),
      h("details", h("summary", "Whole value"), value(display))]
    : value(display);

export const field = (label, control) => h("label.field", h("span", label), control);

/** A drop-down or, without choices, a search box, that keeps its value in the page's URL. */
export function filter(page, key, label, changed, choices) {
  let pause;
  const apply = () => {
    if (!control.isConnected) return;
    page.remember({ [key]: control.value });
    changed();
  };
  const later = () => {
    clearTimeout(pause);
    pause = setTimeout(apply, 250);
  };
  const control = choices
    ? h("select", { onchange: apply }, h("option", { value: "" }, "All"), choices.map((each) => h("option", each)))
    : h("input", { type: "search", oninput: later, list: key === "namespace" && "namespace-names", autocapitalize: "off", spellcheck: "false" });
  control.value = page.parameters[key] ?? "";
  return field(label, control);
}

/** A row of buttons of which one is chosen. `choices` maps each value to its label. */
export function tabs(label, choices, chosen, choose) {
  const buttons = Object.entries(choices).map(([key, text]) => {
    const press = () => {
      for (const each of buttons) each.ariaPressed = String(each === button);
      choose(key);
    };
    const button = h("button", { type: "button", "aria-pressed": String(key === chosen), onclick: press }, text);
    return button;
  });
  return h("div.tabs", { role: "group", "aria-label": label }, buttons);
}

/** A submit handler that runs one at a time, and shows a refusal in `notice`. */
export function submitting(notice, act) {
  return async (event) => {
    event.preventDefault();
    const form = event.currentTarget;
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    fill(notice);
    await act(event.submitter).catch((error) => fill(notice, problem(error)));
    form.ariaBusy = null;
  };
}

/** Show the outcome of an action in place of its form, and take the focus there. */
export function conclude(card, ...children) {
  const outcome = h("div.outcome", { role: "status", tabindex: -1 }, children);
  fill(card, outcome).dataset.held = "outcome";
  outcome.focus({ preventScroll: true });
}

export const table = (label, columns, body) =>
  h("div.card.flush", h("table", { "aria-label": label },
    h("thead", h("tr", columns.map((column) => h("th", { scope: "col" }, column)))), body));
