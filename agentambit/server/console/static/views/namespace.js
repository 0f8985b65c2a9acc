import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, name as who, table, value } from "../parts/basics.js";
import { PERIODS, TOPICS, chart, chartQuery, periodOf } from "../parts/chart.js";
import { search, tabs } from "../parts/forms.js";
import { listing } from "../parts/listing.js";
import { panel } from "../parts/panel.js";
import { policy } from "../parts/policy.js";
import { rollout } from "../parts/rollout.js";
import { scopeChoice } from "../parts/scopes.js";
import { ago, scopeName } from "../words.js";

export function namespace(page) {
  const { name, scope } = page.parameters;
  const [kind, choices, contents] = [h("span", "\u00a0"), h("div.top"), h("section")];
  function draw(answer) {
    const [found] = answer.namespaces;
    const link = (view, label) => h("a", { href: href(view, { namespace: name, since: periodOf(page) }) }, label);
    fill(kind, badge(found.rule.policy));
    const show = () => fill(contents, page.parameters.show === "rollout" ? rollout(page) : found.divided_by.length && !scope ? scopes(page) : keys(page));
    if (!contents.firstChild) {
      // The replay reads a week of the audit, so it starts only when its tab is opened.
      fill(choices, tabs(page, "show", "Show", { keys: "Keys", rollout: "Try another policy" })).onclick = ({ target }) => target.matches("button") && show();
      show();
    }
    return h("div.card.summary", policy(found),
      h("div.stack", chart(found, answer, periodOf(page)), h("span.links", link("violations", "Violations"), link("audit", "Audit"))));
  }
  return [
    h("div.top", heading(name, kind, { href: href("namespaces", { period: page.parameters.period }), label: "Namespaces" }),
      tabs(page, "period", "Period", PERIODS, periodOf(page))),
    panel(page, { route: "console/namespaces", query: () => chartQuery(page), topics: TOPICS, held: ({ counted }) => counted, draw }),
    choices, contents,
  ];
}

function scopes(page) {
  const { name, prefix } = page.parameters;
  return [
    h("h2.section", "Scopes"),
    scopeChoice(page, {
      route: "console/scopes",
      query: { namespace: name },
      topics: [`writes:${name}`],
      noun: ["scope"],
      link: ({ scope }) => href("namespace", { name, scope, prefix, period: page.parameters.period }),
      label: ({ scope }) => scopeName(scope),
      nothing: () => empty("namespaces", "No scopes here", "Nothing stored matches."),
    }),
  ];
}

function keys(page) {
  const { name, scope } = page.parameters;
  const exact = () => page.parameters.prefix?.trim();
  return [
    h("div.top", h("h2.section", scope ? `Keys of ${scopeName(scope)}` : "Keys"),
      h("span.links", scope && h("a", { href: href("namespace", { name, period: page.parameters.period }) }, "Other scopes"),
        h("a", { href: href("audit", { namespace: name, scope, op: "delete,expire,archive,erase" }) }, "Deleted keys"))),
    h("div.filters", { role: "search" }, search(page, "prefix", "Key starts with")),
    listing(page, {
      route: "console/keys",
      query: () => ({ namespace: name, scope, prefix: page.parameters.prefix }),
      topics: [`writes:${name}`],
      limit: 50,
      list: h("tbody"),
      frame: (rows) => table("Keys", ["Key", "Value", "Written by", "Version"], rows),
      draw: (item) => row(item, `${name}/${item.key}`, scope),
      nothing: () => empty("namespaces", "No keys here", "Nothing stored matches. ",
        exact() && h("a", { href: href("history", { path: `${name}/${exact()}`, scope }) }, "See this key’s history")),
    }),
  ];
}

function row(item, path, scope) {
  return h("tr",
    h("td.lead", h("a.path", { href: href("history", { path, scope }) }, item.key), " ",
      item.states.map((state) => [badge(state), " "])),
    h("td.preview", value(item.value)),
    h("td", who(item.agent_id), " ", h("span.muted", ago(item.at))),
    h("td.muted", `v${item.version}`));
}
