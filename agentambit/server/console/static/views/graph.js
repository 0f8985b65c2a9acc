import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { empty, heading, meta } from "../parts/basics.js";
import { entity } from "../parts/entity.js";
import { episode } from "../parts/episode.js";
import { search } from "../parts/forms.js";
import { network } from "../parts/network.js";
import { panel } from "../parts/panel.js";
import { scopeChoice } from "../parts/scopes.js";
import { count, placeOf } from "../words.js";

const NARROW = 520;

export const graph = (page) => (page.parameters.namespace ? explorer(page) : graphs(page));

function explorer(page) {
  const place = () => ({ namespace: page.parameters.namespace, scope: page.parameters.scope ?? "" });
  const narrow = innerWidth < NARROW;

  async function load(ask, query) {
    const { graphs: [stats] } = await ask("graph/stats", place());
    // An empty scope is left out of a request, which then asks for every scope.
    return stats?.scope === place().scope ? { stats, ...(await ask("graph/neighbourhood", query)) } : null;
  }

  function draw(found) {
    if (!found) return empty("graph", "No graph here", `There is none in ${placeOf(place())}.`);
    const { stats, entities, episodes } = found;
    const [picture, aside] = [h("figure.card.flush"), h("aside.card", { "aria-label": "Entity", hidden: !entities.length })];
    const size = h("p.footnote", meta(`Showing ${entities.length} of ${count(stats.entities, "entity", "entities")}`,
      `${count(stats.relations, "relation")} in all`, "size is importance, colour is community, dashes mark a dispute"));
    // The picture has no width until it is on the page.
    if (entities.length) queueMicrotask(() => explore(found, picture, aside));
    else if (stats.entities) fill(picture, empty("graph", "No entity matches", "Try a name, or a word from a property."));
    else fill(picture, empty("graph", "No entities", `Search to find its ${count(stats.episodes, "episode")}.`));
    const told = episodes.length > 0 && h("section", { "aria-label": "Matching episodes" },
      h("h2.section", "Matching episodes"), h("ul.card.flush.feed", episodes.map((each) => episode(each))));
    return [h("div.explorer", h("div", picture, size), aside), told];
  }

  function explore(found, picture, aside) {
    const chosen = () => page.parameters.entity ?? found.entities[0].name;
    const drawn = network(found, { width: picture.clientWidth, height: narrow ? 420 : 540 }, (name) => {
      page.set({ entity: name });
      drawn.highlight(name);
    });
    fill(picture, drawn.element);
    drawn.highlight(chosen());
    fill(aside, panel(page, { route: "graph/entity", query: () => ({ ...place(), name: chosen() }), topics, draw: (one) => entity(one, place(), found) }));
  }

  const topics = ["graphs", "approvals", "minute"];
  const query = () => ({ ...place(), q: page.parameters.q, limit: narrow ? 12 : 30 });
  return [
    h("div.top", heading("Graph", placeOf(place())), h("span.links", h("a", { href: href("graph", { show: "all" }) }, "Other scopes"))),
    h("div.filters", { role: "search" }, search(page, "q", "Find an entity", {}, { entity: null })),
    panel(page, { load, query, topics, held: true, draw }),
  ];
}

/** The list of graphs. If there is only one, and the list was not asked for, that one opens. */
function graphs(page) {
  const { q, show } = page.parameters;
  const link = ({ namespace, scope }) => href("graph", { namespace, scope, q });
  let stays = show === "all";
  function counted(total, [first]) {
    if (total === 1 && first && !stays && !page.parameters.scopes) location.replace(link(first));
    stays ||= total > 0;
  }
  const nothing = () => page.parameters.scopes
    ? empty("graph", "No graph matches", "Try a namespace, or the name of a project or a user.")
    : empty("graph", "No graph yet", "What agents store with ", h("code", "agentambit.knowledge"), " appears here, one graph for each scope.");
  return [
    heading("Graph", "What your agents know, one scope at a time."),
    scopeChoice(page, { route: "console/graphs", topics: ["graphs"], noun: ["graph"], link, label: placeOf, nothing, counted }),
  ];
}
