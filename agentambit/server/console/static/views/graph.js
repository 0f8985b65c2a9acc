import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, field, heading, meta } from "../parts/basics.js";
import { episode } from "../parts/episode.js";
import { search } from "../parts/forms.js";
import { network } from "../parts/network.js";
import { panel } from "../parts/panel.js";
import { count, scopeName } from "../words.js";

const NARROW = 520;

export function graph(page) {
  const draw = ({ graphs }) => graphs.length
    ? explorer(page, graphs)
    : empty("graph", "No graph yet", "What agents store with ", h("code", "agentambit.knowledge"), " appears here, one graph for each scope.");
  return [heading("Graph", "What your agents know, one scope at a time."), panel(page, { route: "graph/stats", topics: ["writes"], held: true, draw })];
}

function explorer(page, graphs) {
  const isAsked = ({ namespace, scope }) => namespace === page.parameters.namespace && scope === (page.parameters.scope ?? "");
  const place = () => ({ namespace: graphs[choice.selectedIndex].namespace, scope: graphs[choice.selectedIndex].scope });
  const choice = h("select", { onchange: () => page.go(place()) },
    graphs.map((each) => h("option", { selected: isAsked(each) }, [each.namespace, scopeName(each.scope)].filter(Boolean).join(" · "))));
  const query = () => ({ ...place(), q: page.parameters.q, limit: innerWidth < NARROW ? 12 : 30 });

  function draw(found) {
    const { namespace, scope, entities, relations } = graphs[choice.selectedIndex];
    const [picture, aside] = [h("figure.card.flush"), h("aside.card", { "aria-label": "Entity" })];
    const size = h("p.footnote", meta(`Showing ${found.entities.length} of ${count(entities, "entity", "entities")}`, `${count(relations, "relation")} in all`,
      "size is importance, colour is community"));
    aside.hidden = !found.entities.length && !found.episodes.length;
    if (found.entities.length) {
      // The picture has no width until it is on the page.
      queueMicrotask(() => {
        const choose = (name) => {
          drawn.highlight(name);
          fill(aside, details(found, namespace, name, (other) => href("graph", { namespace, scope, q: other })));
        };
        const drawn = network(found, { width: picture.clientWidth, height: innerWidth < NARROW ? 420 : 540 }, choose);
        fill(picture, drawn.element);
        choose(found.entities[0].name);
      });
    } else {
      fill(aside, h("ul", found.episodes.map((each) => episode(each))));
      fill(picture, empty("graph", "No entity matches", "Try a name, or a word from a property."));
    }
    return h("div.explorer", h("div", picture, size), aside);
  }

  return [h("div.filters", { role: "search" }, field("Graph", choice), search(page, "q", "Find an entity")),
    panel(page, { route: "graph/neighbourhood", query, topics: ["writes"], held: true, draw })];
}

function details({ entities, relations, episodes }, namespace, name, around) {
  const { kind, properties, disputes } = entities.find((each) => each.name === name);
  const text = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  const property = ([key, value]) => [
    h("dt", key),
    h("dd", Object.hasOwn(disputes, key)
      ? [badge("disputed"), disputes[key].claims.map((claim) => h("p", JSON.stringify(claim.value), " ", meta(claim.agent_id))),
        h("a", { href: href("disputes", { search: `${namespace}/` }) }, "Compare the claims")]
      : text(value)),
  ];
  const link = (other) => (other === name ? other : h("a", { href: around(other) }, other));
  const related = relations.filter(({ source, target }) => source === name || target === name);
  const told = episodes.filter(({ about }) => about.includes(name));
  return [
    h("header.card-title", h("h2", name), h("span.links", h("a", { href: around(name) }, "Explore from here"))),
    h("dl.facts", Object.entries(kind ? { kind, ...properties } : properties).map(property)),
    related.length > 0 && [h("h3", "Relations"),
      h("ul", related.map(({ source, type, target }) => h("li", link(source), " ", h("span.muted", type), " ", link(target))))],
    told.length > 0 && [h("h3", "Episodes"), h("ul", told.map((each) => episode(each)))],
  ];
}
