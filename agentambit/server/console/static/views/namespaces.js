import { get } from "../api.js";
import { fill, h, reconcile } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, tabs } from "../parts/basics.js";
import { PERIODS, chart, chartQuery } from "../parts/chart.js";
import { policy } from "../parts/policy.js";
import { count } from "../words.js";

export function namespaces(page) {
  const [notice, list, blank] = [h("div"), h("div.tiles"), h("div")];
  const refresh = page.watch(["violations", "disputes", "policy"], notice, async () => {
    const { namespaces: all, ...period } = await get("console/namespaces", chartQuery(page));
    reconcile(list, all.map((each) => ({ ...each, period })), (each) => each.name, tile);
    fill(blank, !all.length && empty("namespaces", "No namespaces yet", "Make one with ", h("code", "ambit namespace create"), "."));
  });
  const choose = (period) => {
    page.remember({ period });
    refresh();
  };
  return [
    h("div.top", heading("Namespaces", "Each one’s policy, and how often it was broken."),
      tabs("Period", PERIODS, page.parameters.period ?? "24h", choose)),
    notice, list, blank,
  ];
}

function tile(namespace) {
  const { name, rule, disputes, bars, period } = namespace;
  return h("article.card", { "aria-label": name },
    h("header.card-title", h("h2", h("a.path", { href: href("namespace", { name }) }, name)), badge(rule.policy),
      disputes > 0 && h("span.links", h("a", { href: href("disputes", { search: `${name}/` }) }, count(disputes, "dispute")))),
    chart(bars, period), policy(namespace));
}
