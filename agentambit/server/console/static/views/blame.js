import { h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, meta, name } from "../parts/basics.js";
import { turning } from "../parts/listing.js";
import { panel } from "../parts/panel.js";
import { ago, count, scopeName } from "../words.js";

export function blame(page) {
  const { path = "", scope } = page.parameters;

  const run = ({ first, lines, agent_id, session_id, path: source, version, at }) =>
    h("div.run",
      h("p", { title: session_id && `session ${session_id}` }, agent_id ? name(agent_id) : h("span.muted", "Unknown"), " ",
        meta(h("a", { href: href("history", { path: source, scope, after: version + 1 }) }, source !== path && `${source} `, `v${version}`, !agent_id && " or earlier"), ago(at))),
      h("div.lines", lines.map((line, index) => [h("span.number", { "aria-hidden": "true" }, String(first + index)), h("bdi", line)])));

  const draw = ({ runs, total, next, states }) => total === null
    ? empty("audit", "This key has no value", "Its history may say what became of it.")
    : [h("p", meta(count(total, "line")), states.map((state) => [" ", badge(state)])), h("div.card.flush.feed", runs.map(run)), h("div.pager", turning(page, next))];

  return [
    heading(`Blame of ${path}`, [scope && `${scopeName(scope)}. `, "Who wrote each line or field."], { href: href("history", { path, scope }), label: "History" }),
    panel(page, { route: "console/blame", query: () => ({ path, scope, after: page.parameters.after }), topics: [`writes:${path.split("/")[0]}`], held: true, draw }),
  ];
}
