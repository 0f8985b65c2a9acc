import { fill, h } from "../dom.js";
import { empty, field, heading, meta } from "../parts/basics.js";
import { entity } from "../parts/entity.js";
import { episode } from "../parts/episode.js";
import { search } from "../parts/forms.js";
import { network } from "../parts/network.js";
import { panel } from "../parts/panel.js";
import { count, placeOf } from "../words.js";

const NARROW = 520;

export function graph(page) {
  const place = () => ({ namespace: page.parameters.namespace, scope: page.parameters.scope ?? "" });
  const narrow = innerWidth < NARROW;

  async function load(ask, query) {
    if (!query.namespace) return null;
    const { graphs: [stats] } = await ask("graph/stats", place());
    // An empty scope is left out of a request, which then asks for every scope.
    return stats?.scope === place().scope ? { stats, ...(await ask("graph/neighbourhood", query)) } : null;
  }

  function draw(found) {
    if (!found) {
      return place().namespace
        ? empty("graph", "No graph here", `There is none in ${placeOf(place())}.`)
        : empty("graph", "No graph yet", "What agents store with ", h("code", "agentambit.knowledge"), " appears here, one graph for each scope.");
    }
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
    heading("Graph", "What your agents know, one scope at a time."),
    h("div.filters.graphs", { role: "search" }, graphChoice(page, place), search(page, "q", "Find an entity", {}, { entity: null })),
    panel(page, { load, query, topics, held: true, draw }),
  ];
}

/** The drop-down of graphs. An address that names none is given the first. */
function graphChoice(page, place) {
  const keyOf = ({ namespace, scope }) => JSON.stringify({ namespace, scope });
  const choice = h("select", { onchange: () => page.go({ ...JSON.parse(choice.value), entity: null }) });
  let offered;

  function update({ graphs }) {
    if (!place().namespace && graphs.length) page.set(JSON.parse(keyOf(graphs[0])));
    const places = new Set([...graphs, place()].filter((each) => each.namespace).map(keyOf));
    if (offered === (offered = [...places].join())) return;
    fill(choice, [...places].map((value) => h("option", { value, selected: value === keyOf(place()) }, placeOf(JSON.parse(value)))));
  }

  const draw = (found) => {
    update(found);
    return field("Graph", choice);
  };
  return panel(page, { route: "graph/stats", topics: ["graphs"], draw, update });
}
