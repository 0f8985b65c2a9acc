// One dispute: the claims side by side, and the form that settles it.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { href } from "../page.js";
import { ago, count, scopeName } from "../words.js";
import { badge, field, marked, meta, name, scopeTag, session, value } from "./basics.js";
import { drafted, drafts, submitting } from "./forms.js";
import { listing } from "./listing.js";

const MOST_READERS_NAMED = 12;
const MOST_PARTS_NAMED = 5;

export const disputeList = (page, options) =>
  listing(page, {
    route: "console/disputes",
    topics: ["disputes"],
    noun: ["dispute"],
    list: h("div.stack"),
    draw: card,
    news: (latest) => (latest ? "The claims have changed." : "This was settled elsewhere, or has ended."),
    ...options,
  });

function card(dispute, row) {
  const { id, stamp, path, scope } = dispute;

  async function resolve(choice, reason) {
    try {
      const { readers } = await post("console/resolve", { path, scope, stamp, reason, ...choice });
      const claim = dispute.claims.find((each) => each.id === choice.claim);
      row.conclude(title(dispute),
        h("p", badge("resolved"), " to ", claim ? [name(claim.agent_id), "’s claim"] : "your value", scope && ` in ${scopeName(scope)}`),
        h("div.claim", claim ? marked(claim.value) : value({ text: choice.text ?? choice.json, is_string: "text" in choice })),
        toRunAgain(readers, dispute));
    } catch (error) {
      if (error.status !== 409) throw error;
      const { items, shown } = await get("console/disputes", { key: path, scope, shown: id });
      const latest = [...items, ...(shown ?? [])].find((each) => each.id === id);
      row.refuse(latest, h("strong", "The key changed meanwhile, so nothing was written. "),
        latest ? "These are its claims now." : "It is no longer disputed.");
    }
  }

  return h("article.card", { "aria-label": `Dispute on ${dispute.title ?? path}` }, title(dispute), form(dispute, resolve));
}

function title({ title: words, path, scope }) {
  return h("header.card-title", h("h2.path", { title: words && path }, words ?? path), words && meta(path.split("/")[0]), scopeTag(scope),
    h("span.links", h("a", { href: href("history", { path, scope }) }, "History"),
      h("a", { href: href("trace", { target: path, scope }) }, "Trace")));
}

function form({ id, claims, parts }, resolve) {
  const draft = drafts.of(id);
  const radio = (which, checked) => h("input", { type: "radio", name: "choice", value: which, required: true, checked });
  const hasTwin = (claim) => claims.some((each) => each !== claim && each.agent_id === claim.agent_id);
  const choices = claims.map((claim) =>
    h("label.claim",
      h("span.claim-title", radio(claim.id), name(claim.agent_id),
        meta(hasTwin(claim) && session(claim.session_id), `v${claim.version}`, ago(claim.at)),
        claim === claims.at(-1) && badge("stored now")),
      marked(claim.value)));

  const other = radio("other", Boolean(draft.text));
  const text = drafted(id, "text", h("textarea", { rows: 3, spellcheck: "false" }));
  const isJson = h("input", { type: "checkbox", checked: draft.isJson ?? !claims[0].value.is_string, onchange: () => drafts.save(id, { isJson: isJson.checked }) });
  const own = h("div.own-value", field("New value", text), h("label.check", isJson, "Read it as JSON"));
  const reason = drafted(id, "reason", h("input", { maxlength: 4096, placeholder: "Reason (optional)", "aria-label": "Reason" }));
  const notice = h("div");

  const submit = () =>
    resolve(other.checked ? { [isJson.checked ? "json" : "text"]: text.value } : { claim: element.elements.choice.value }, reason.value);
  const toggle = () => (own.hidden = !(text.required = other.checked));
  const element = h("form", { onsubmit: submitting(notice, submit), onchange: toggle },
    inDispute(parts),
    h("div.claims", { role: "group", "aria-label": "Claims" }, choices), own,
    h("div.actions", h("label.check", other, "Another value"), reason, h("button.primary", "Resolve")), notice);
  toggle();
  return element;
}

function inDispute(parts) {
  if (!parts.length) return h("p.parts", "The claims are equal: two writers changed one number in the same way, so an increment may be lost.");
  const places = parts.filter(Boolean);
  return places.length > 0 && h("p.parts", "In dispute: ",
    places.slice(0, MOST_PARTS_NAMED).map((place, index) => [index > 0 && "; ", h("code", place)]),
    places.length > MOST_PARTS_NAMED && " and more", ". The whole of the claim that you choose is stored.");
}

function toRunAgain(readers, { path, scope }) {
  if (!readers.length) return h("p.muted", "Nobody had read a losing claim.");
  const unnamed = readers.length - MOST_READERS_NAMED;
  return [
    h("p", `${count(readers.length, "session")} read a losing claim, and may need to run again. `,
      h("a", { href: href("trace", { target: path, scope }) }, "See what was written after reading")),
    h("ul.readers",
      readers.slice(0, MOST_READERS_NAMED).map((each) => h("li", name(each.agent_id), " ", h("code", each.session_id))),
      unnamed > 0 && h("li.muted", `and ${count(unnamed, "other")}`)),
  ];
}
