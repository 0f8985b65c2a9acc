import { PATIENT, post } from "../api.js";
import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { approvalList } from "../parts/approval.js";
import { meta } from "../parts/basics.js";
import { disputeList } from "../parts/dispute.js";
import { episode } from "../parts/episode.js";
import { submitting } from "../parts/forms.js";
import { panel } from "../parts/panel.js";
import { violationList } from "../parts/violation.js";
import { ago, count, number, placeOf } from "../words.js";

export function briefing(page) {
  const [greeting, date, figures] = [h("h1", "Briefing"), h("p", "\u00a0"), h("div.figures")];

  const section = (title, view, makeList, nothing, filters) => {
    const [total, all] = [h("strong", "–"), href(view, filters)];
    figures.append(h("a.card", { href: all }, total, title));
    const list = makeList(page, { limit: 5, all, query: () => filters, nothing: () => h("p.all-clear", nothing), counted: (amount) => fill(total, number(amount)) });
    return h("section.brief", { "aria-label": title }, h("h2.section", title), list);
  };

  async function load(get) {
    for (;;) {
      const { overview: { at, ...overview }, caught_up, ...rest } = await get("console/briefing");
      fill(greeting, overview.greeting);
      fill(date, new Date(at).toLocaleDateString("en", { weekday: "long", day: "numeric", month: "long", timeZone: overview.timezone }));
      if (caught_up) return { ...overview, total: rest.graphs, issued_at: rest.issued_at };
    }
  }

  const knowledge = panel(page, { load, topics: ["graphs", "minute"], draw: (found) => [lastRuns(found), episodes(found), graphs(found)] });
  return [
    h("header.heading", greeting, date), figures,
    section("Pending approvals", "approvals", approvalList, "Nothing is waiting for you."),
    section("Open disputes", "disputes", disputeList, "Your agents agree on everything."),
    section("Violations in 24 hours", "violations", violationList, "No new violation.", { since: "24h" }),
    h("section", jobs(knowledge), knowledge),
  ];
}

function jobs(knowledge) {
  const notice = h("div");
  const outcome = h("span.muted", { role: "status" });
  async function run({ value: job }) {
    fill(outcome);
    await post(`console/jobs/${job}`, {}, PATIENT);
    fill(outcome, job === "sleep" ? "The sleep cycle has run." : "The briefing has been issued.");
    knowledge.reload();
  }
  return h("form.stack", { onsubmit: submitting(notice, run) }, h("h2.section", "Daily jobs"),
    h("div.actions", h("button", { value: "sleep" }, "Run the sleep cycle"), h("button", { value: "briefing" }, "Issue the briefing"), outcome), notice);
}

const lastRuns = ({ slept_at, issued_at }) =>
  h("p", meta(slept_at ? ["Last sleep cycle ", ago(slept_at)] : "No sleep cycle has run yet", issued_at && ["briefing issued ", ago(issued_at)]));

function episodes(found) {
  return found.episodes.length > 0 && h("section", h("h2.section", "Worth knowing"),
    h("ul.card.flush.feed", found.episodes.map((each) => episode(each.episode, placeOf(each)))));
}

function graphs({ graphs: all, total }) {
  const row = (graph) =>
    h("li.episode", h("p", h("a", { href: href("graph", { namespace: graph.namespace, scope: graph.scope }) }, placeOf(graph))),
      meta(count(graph.entities, "entity", "entities"), count(graph.relations, "relation"),
        count(graph.episodes, "episode"), count(graph.communities, "community", "communities")));
  return all.length > 0 && h("section", h("h2.section", "Knowledge"),
    h("ul.card.flush.feed", all.map(row)),
    total > all.length && h("a", { href: href("graph") }, `All ${count(total, "graph")}`));
}
