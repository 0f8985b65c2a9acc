// One entity of a graph, in full.

import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { number } from "../words.js";
import { badge, meta } from "./basics.js";
import { episode } from "./episode.js";

const AT_FIRST = { relations: 12, episodes: 5 };
const LONG = 200; // a longer value scrolls

/** `drawn` is the part of the graph on screen, whose relations are listed first. */
export function entity(found, { namespace, scope }, drawn) {
  const { entity: { name, kind, properties, disputes, notices, community }, paths, held } = found;
  const around = (other) => href("graph", { namespace, scope, q: other, entity: other });
  const property = ([key, value]) => [
    h("dt", key),
    h("dd", { tabindex: JSON.stringify(value).length > LONG && 0 }, Object.hasOwn(disputes, key)
      ? [badge("disputed"), disputes[key].claims.map((claim) => h("p", JSON.stringify(claim.value), " ", meta(claim.agent_id))),
        h("a", { href: href("disputes", { key: paths[key], scope }) }, "Compare the claims")]
      : typeof value === "string" ? value : JSON.stringify(value)),
  ];
  const change = ({ agent_id, property: key, value, deleted }) =>
    h("li", `${agent_id} would ${deleted ? `delete ${key}` : `set ${key} to ${JSON.stringify(value)}`}. `, h("a", { href: href("approvals") }, "Decide"));
  const link = (other) => h("bdi", other === name ? other : h("a", { href: around(other) }, other));
  const relation = ({ source, type, target }) => h("li", link(source), " ", h("bdi.muted", type), " ", link(target));

  const names = new Set(drawn.entities.map((each) => each.name));
  const isDrawn = ({ source, target }) => names.has(source) && names.has(target);
  const own = drawn.relations.filter(({ source, target }) => source === name || target === name);
  const relations = [...new Map([...own, ...found.relations].map((each) => [JSON.stringify(each), each])).values()]
    .sort((a, b) => isDrawn(b) - isDrawn(a));
  const withheld = notices.filter((notice) => notice.endsWith("withheld until that is resolved."));
  return [
    h("header.card-title", h("h2", name), h("span.links", h("a", { href: around(name) }, "Explore from here"))),
    community !== null && meta(`community ${community}`),
    h("dl.facts", Object.entries(kind === null ? properties : { kind, ...properties }).map(property)),
    withheld.map((notice) => h("p.callout.amber", notice)),
    held.length > 0 && [h("h3", "Held changes"), h("ul", held.map(change))],
    some("Relations", relations, found.relation_count, Math.max(AT_FIRST.relations, relations.filter(isDrawn).length), relation),
    some("Episodes", found.episodes, found.episode_count, AT_FIRST.episodes, (each) => episode(each)),
  ];
}

/** A list that says how much of the total it shows, and can be opened out. */
function some(title, items, total, atFirst, draw) {
  const section = h("section", { "aria-label": title });
  const show = (amount) => fill(section,
    h("h3", `${title} (${amount < total ? `${number(amount)} of ` : ""}${number(total)})`),
    h("ul", items.slice(0, amount).map(draw)),
    amount < items.length && h("button.quiet", { onclick: () => show(items.length) }, `Show ${number(items.length - amount)} more`));
  return items.length > 0 && show(Math.min(atFirst, items.length));
}
