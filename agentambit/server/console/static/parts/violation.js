// One violation in a feed.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { ago, capital, count, number } from "../words.js";
import { badge, meta, name, scopeTag, session } from "./basics.js";
import { UNRECORDED } from "./chart.js";
import { submitting } from "./forms.js";
import { listing } from "./listing.js";

const MOST_PARTIES = 4;

export const violationList = (page, options) =>
  listing(page, {
    route: "console/violations",
    topics: ["violations", "index", "minute"],
    noun: ["violation"],
    list: h("div.card.flush.feed"),
    note: ({ unrecorded }) => Object.keys(unrecorded).length > 0 && ["Also in the audit: ", Object.entries(unrecorded).map(([kind, total], index) => [index > 0 && ", ",
      h("a", { href: href("audit", { ...options.query(), ...UNRECORDED[kind].filters }) }, `${number(total)} ${UNRECORDED[kind].words}`)])],
    draw: (violation) => violationRow(violation, h("a", { href: href("trace", { target: violation.id }) }, "Trace")),
    ...options,
  });

export function violationRow(violation, link) {
  const { type, why, action, at, namespace, key, policy, parties, repeats, is_full } = violation;
  const path = key === null ? namespace : `${namespace}/${key}`;
  const scope = parties.find((party) => party.role === "writer" && !party.path && party.scope)?.scope ?? parties.at(-1).scope;
  // An outsider's scope holds nothing, so unless an owner is named, the key is looked for in the namespace's.
  const isUnplaced = !scope || (violation.reason === "not_a_member" && parties.length === 1);
  const target = policy === "isolated" && isUnplaced ? href("namespace", { name: namespace, prefix: key }) : href("history", { path, scope });
  const earlier = parties.length - MOST_PARTIES;
  return h("article.violation",
    h("div.kind", badge(type)),
    h("div.what",
      key === null ? h("span.path", path) : h("a.path", { href: target }, path),
      type === "contention" && scopeTag(scope),
      meta(capital(why), h(`span.action-${action}`, action), violation.shadow && "In shadow: not enforced"),
      h("ul.parties", earlier > 0 && h("li.muted", `${is_full ? "At least " : ""}${earlier} more, and`),
        parties.slice(-MOST_PARTIES).map((party) => side(party, violation))),
      repeats && h("p.repeats", `Repeated ${count(repeats.count, "time")} from ${count(repeats.projects, "project")}, most recently `, ago(repeats.latest_at)),
      ["meaning", "similar"].includes(violation.reason) && dismissal(violation)),
    h("div.when", ago(at), link));
}

function dismissal({ id, dismissed_by }) {
  const done = (by) => h("p.muted", { role: "status" }, "Dismissed by ", name(by));
  const [element, notice] = [h("div.dismissal"), h("div")];
  const dismiss = async () => fill(element, done((await post("console/dismiss", { id })).dismissed_by));
  return fill(element, dismissed_by ? done(dismissed_by)
    : h("form", { onsubmit: submitting(notice, dismiss) }, notice, h("button", "Dismiss: they do not conflict")));
}

function side(party, { action, parties, type }) {
  const withheld = type === "bleed" && action !== "observed";
  const refused = party === parties.at(-1) && (withheld || action === "blocked" || action === "held");
  const hasTwin = type === "contention" && parties.some((each) => each.agent_id === party.agent_id && each.session_id !== party.session_id);
  const [done, tried] = party.role === "reader" ? ["read", "read"] : party.deleted ? ["deleted it", "delete it"] : ["wrote", "write"];
  const verb = refused ? `tried to ${tried}` : done;
  return h("li", name(party.agent_id), hasTwin && meta(session(party.session_id)), h("span.muted", verb), party.quoted && h("span.value.json", party.quoted),
    party.erased && h("span.value.none", "a value that has been erased"),
    party.path && h("span", "in ", h("span.path", party.path)), type !== "contention" && scopeTag(party.scope));
}
