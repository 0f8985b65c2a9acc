// Choosing one scope of any number: a search box over a list of links.

import { h } from "../dom.js";
import { search } from "./forms.js";
import { listing } from "./listing.js";

/** `link(item)` is where an item leads, and `label(item)` its name. The rest is as for `listing`. */
export function scopeChoice(page, { query, link, label, ...options }) {
  // The address may have changed since the link was drawn.
  const open = (item) => (event) => (event.currentTarget.href = link(item));
  return [
    h("div.filters", { role: "search" }, search(page, "scopes", "Find a scope")),
    listing(page, {
      query: () => ({ ...query, search: page.parameters.scopes }),
      limit: 50,
      list: h("ul.card.flush.feed"),
      draw: (item) => h("li", h("a.scope", { href: link(item), onclick: open(item) }, label(item))),
      ...options,
    }),
  ];
}
