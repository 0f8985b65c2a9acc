import { h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, meta, name, scopeTag, session, traceId } from "../parts/basics.js";
import { panel } from "../parts/panel.js";
import { violationRow } from "../parts/violation.js";
import { count, moment } from "../words.js";

const MOST_BRANCHES_AT_FIRST = 8;

export function trace(page) {
  const { target, scope } = page.parameters;
  const draw = ({ violation, writes, truncated, trace_id }) => [
    violation && h("div.card.flush", violationRow(violation)),
    trace_id && h("p", traceId(trace_id)),
    violation?.hint && h("p.muted", violation.hint.split("`").map((part, index) => (index % 2 ? h("code", part) : part))),
    truncated && h("p.callout.amber", "The trace is cut short. Trace one of its keys to follow on from there."),
    writes.length
      ? h("div.card.trace", { role: "group", tabindex: 0, "aria-label": "Trace" }, branches(violation ? writes : writes.toReversed(), (write) => writing(write, "")))
      : empty("graph", "Nothing to follow", "No stored version is involved, so nothing can have been written after reading one."),
  ];
  const isPath = target?.includes("/");
  return [
    heading(isPath ? `Trace of ${target}` : "Trace", [scopeTag(scope), " Who read a value, and what they wrote after reading it. The audit shows order, not cause."],
      isPath ? { href: href("history", { path: target, scope }), label: "History" } : { href: href("violations"), label: "Violations" }),
    panel(page, { route: "console/trace", query: () => ({ target, scope }), topics: ["activity"], held: true, draw }),
  ];
}

function branches(steps, draw) {
  const rest = steps.slice(MOST_BRANCHES_AT_FIRST);
  const showRest = () => {
    const drawn = rest.map(draw);
    more.replaceWith(...drawn);
    drawn[0].querySelector(".step").focus();
  };
  const more = h("li", h("button.step", { onclick: showRest }, `Show ${count(rest.length, "other")}`));
  return steps.length > 0 && h("ul", steps.slice(0, MOST_BRANCHES_AT_FIRST).map(draw), rest.length > 0 && more);
}

function writing(step, when) {
  const { path, scope, version, deleted, erased, retracted, value, readers, shown_elsewhere, cut } = step;
  const { agent_id, session_id, project_id, user_id } = step;
  return h("li",
    h("div.step.written", { tabindex: -1 },
      h("span.label", `v${version}, ${deleted ? "deleted" : "written"}${when}`),
      h("a.path", { href: href("history", { path, scope }) }, path),
      scopeTag(scope), erased && badge("erased"), retracted && badge("retracted"), value && h("span.quoted", value), byline(step),
      cut && h("span.meta", "Cut short. ", h("a", { href: href("trace", { target: path, scope }) }, "Trace on from here")),
      !readers.length && !cut && h("span.meta", shown_elsewhere ? "Its readers are shown elsewhere" : "No readers found"),
      !retracted && h("a", { href: href("retract", { path, scope, version, agent_id, session_id, project_id, user_id }) }, "Retract…")),
    branches(readers, reading));
}

function reading(step) {
  return h("li",
    h("div.step.read", { tabindex: -1 }, h("span.label", "Read"), byline(step),
      step.told ? h("span.told", "Told of the dispute") : meta("Not told of any dispute")),
    branches(step.wrote_afterwards, (write) => writing(write, " after reading")));
}

const byline = ({ agent_id, session_id, project_id, at, trace_id }) =>
  h("span.byline", name(agent_id), " ", meta(project_id, moment(at), session(session_id)), traceId(trace_id));
