import { h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading } from "../parts/basics.js";
import { PERIODS, TOPICS, chart, chartQuery, periodOf } from "../parts/chart.js";
import { tabs } from "../parts/forms.js";
import { panel } from "../parts/panel.js";
import { policy } from "../parts/policy.js";
import { count } from "../words.js";

export function namespaces(page) {
  const draw = (found) => found.namespaces.length
    ? h("div.tiles", found.namespaces.map((each) => tile(each, found, periodOf(page))))
    : empty("namespaces", "No namespaces yet", "Make one with ", h("code", "ambit namespace create"), ".");
  return [
    h("div.top", heading("Namespaces", "Each one’s policy, and how often it was broken."), tabs(page, "period", "Period", PERIODS, periodOf(page))),
    panel(page, { route: "console/namespaces", query: () => chartQuery(page), topics: TOPICS, held: ({ counted }) => counted, draw }),
  ];
}

function tile(namespace, axis, period) {
  const { name, rule, disputes } = namespace;
  return h("article.card", { "aria-label": name },
    h("header.card-title", h("h2", h("a.path", { href: href("namespace", { name, period }) }, name)), badge(rule.policy),
      disputes > 0 && h("span.links", h("a", { href: href("disputes", { namespace: name }) }, count(disputes, "dispute")))),
    chart(namespace, axis, period), policy(namespace));
}
