import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { approvalList } from "../parts/approval.js";
import { meta } from "../parts/basics.js";
import { disputeList } from "../parts/dispute.js";
import { episode } from "../parts/episode.js";
import { violationList } from "../parts/violation.js";
import { ago, count, number, scopeName } from "../words.js";

const MOST_GRAPHS = 6;

export function briefing(page) {
  const [greeting, date, notice, knowledge] = [h("h1", "Briefing"), h("p", "\u00a0"), h("div"), h("div")];
  const figures = h("div.figures");

  // The three lists are the live ones, so they can be acted on and never go stale.
  const section = (title, view, makeList, nothing, query) => {
    const total = h("strong", "–");
    figures.append(h("a.card", { href: href(view) }, total, title));
    const list = makeList(page, {
      limit: 5,
      query,
      nothing: () => h("p.all-clear", nothing),
      counted: (amount) => fill(total, number(amount)),
    });
    return h("section", { "aria-label": title }, h("h2.section", title), list.element);
  };

  page.watch([], notice, async () => {
    const found = await get("briefing/overview");
    const day = { weekday: "long", day: "numeric", month: "long", timeZone: found.timezone };
    fill(greeting, found.greeting);
    fill(date, new Date(found.at).toLocaleDateString("en", day));
    fill(knowledge, episodes(found), graphs(found));
  });
  return [
    h("header.heading", greeting, date), figures,
    section("Pending approvals", "approvals", approvalList, "Nothing is waiting for you."),
    section("Open disputes", "disputes", disputeList, "Your agents agree on everything."),
    section("Violations in 24 hours", "violations", violationList, "No rule was broken.", () => ({ since: "24h" })),
    notice, knowledge,
  ];
}

const placeOf = ({ namespace, scope }) => [namespace, scopeName(scope)].filter(Boolean).join(" · ");

function episodes(found) {
  return found.episodes.length > 0 && h("section", h("h2.section", "Worth knowing"),
    h("ul.card.flush.feed", found.episodes.map((each) => episode(each.episode, placeOf(each)))));
}

function graphs({ graphs: all, slept_at }) {
  const row = (graph) =>
    h("li.episode", h("p", h("a", { href: href("graph", { namespace: graph.namespace, scope: graph.scope }) }, placeOf(graph))),
      meta(count(graph.entities, "entity", "entities"), count(graph.relations, "relation"),
        count(graph.episodes, "episode"), count(graph.communities, "community", "communities")));
  return all.length > 0 && h("section", h("h2.section", "Knowledge"),
    h("ul.card.flush.feed", all.slice(0, MOST_GRAPHS).map(row)),
    h("p.footnote", meta(slept_at ? ["Last sleep cycle ", ago(slept_at)] : "No sleep cycle has run yet",
      all.length > MOST_GRAPHS && h("a", { href: href("graph") }, `All ${count(all.length, "graph")}`))));
}
