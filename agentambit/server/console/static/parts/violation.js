// One violation in a feed.

import { h } from "../dom.js";
import { href } from "../page.js";
import { ago } from "../words.js";
import { badge, meta, name, scopeTag, value } from "./basics.js";
import { listing } from "./listing.js";

const MOST_PARTIES = 4;
const REASONS = {
  stale: "Written without seeing a newer version",
  unread: "Written without reading the current version",
  window: "Different values, moments apart",
  disputed: "Withheld until the dispute is resolved",
  similar: "Similar to another agent’s entry, but different",
  out_of_scope: "Belongs to another scope",
  not_a_member: "Not a member of the namespace",
  copied: "Holds text that may not leave its scope",
};

export const violationList = (page, options) =>
  listing(page, {
    route: "console/violations",
    topic: "violations",
    list: h("div.card.flush.feed"),
    keyOf: (violation) => violation.id,
    draw: (violation) => violationRow(violation, h("a", { href: href("trace", { target: violation.id }) }, "Trace")),
    ...options,
  });

export function violationRow(violation, link) {
  const { type, reason, action, at, namespace, key, parties } = violation;
  const path = key === null ? namespace : `${namespace}/${key}`;
  const scope = parties.find((party) => party.role === "writer" && !party.path)?.scope;
  const earlier = parties.length - MOST_PARTIES;
  return h("article.violation",
    h("div.kind", badge(type)),
    h("div.what",
      key === null ? h("span.path", path) : h("a.path", { href: href("history", { path, scope }) }, path),
      meta(REASONS[reason], h(`span.action-${action}`, action)),
      h("ul.parties", earlier > 0 && h("li.muted", `${earlier} more, and`),
        parties.slice(-MOST_PARTIES).map((party) => side(party, violation)))),
    h("div.when", ago(at), link));
}

function side(party, { action, parties, type }) {
  const withheld = type === "bleed" && action !== "observed";
  const refused = party === parties.at(-1) && (withheld || action === "blocked" || action === "held");
  const verb = party.role === "reader" ? (refused ? "tried to read" : "read") : refused ? "tried to write" : "wrote";
  return h("li", name(party.agent_id), h("span.muted", verb), party.value && value(party.value),
    party.path && h("span.path", party.path), type !== "contention" && scopeTag(party.scope));
}
