// One dispute: the claims side by side, and the form that settles it.

import { get, post } from "../api.js";
import { h } from "../dom.js";
import { href } from "../page.js";
import { ago, count, scopeName } from "../words.js";
import { badge, field, marked, meta, name, scopeTag, session, sessions, value } from "./basics.js";
import { contradictionCard } from "./contradiction.js";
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
    draw: (item, row) => (item.type === "contradiction" ? contradictionCard : card)(item, row),
    news: (latest) => (latest ? "The claims have changed." : "This was settled elsewhere, or has ended."),
    ...options,
  });

function card(dispute, row) {
  const { id, stamp, path, scope } = dispute;

  async function resolve(choice, reason) {
    try {
      const { readers } = await post("console/resolve", { path, scope, stamp, reason, ...choice });
      const [words, stored] = chosen(dispute, choice);
      row.conclude(title(dispute), h("p", badge("resolved"), words, scope && ` in ${scopeName(scope)}`),
        h("div.claim", stored), toRunAgain(readers, dispute));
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

/** A choice in words, and what it stored. */
function chosen({ claims, choices }, choice) {
  const claim = claims.find((each) => each.id === choice.claim);
  if (claim) return [[" to ", name(claim.agent_id), "’s claim"], marked(claim.value)];
  if (!choice.parts) return [" to your value", value({ text: choice.text ?? choice.json, is_string: "text" in choice })];
  return [" part by part", choices.map(({ id, place, options }) => {
    const option = options.find((each) => each.claim === choice.parts[id]);
    return h("div.part", h("span.place", place, ", from ", name(option.agents.join(", "))), partValue(option));
  })];
}

const partValue = (option) => (option.value ? marked(option.value) : h("span.value.none", "not there"));

function title({ title: words, path, scope }) {
  return h("header.card-title", h("h2.path", { title: words && path }, words ?? path), words && meta(path.split("/")[0]), scopeTag(scope),
    h("span.links", h("a", { href: href("history", { path, scope }) }, "History"),
      h("a", { href: href("trace", { target: path, scope }) }, "Trace")));
}

function form({ id, claims, parts, choices }, resolve) {
  const draft = drafts.of(id);
  const radio = (which, checked) => h("input", { type: "radio", name: "choice", value: which, required: true, checked });
  const hasTwin = (claim) => claims.some((each) => each !== claim && each.agent_id === claim.agent_id);
  const wholes = claims.map((claim) =>
    h("label.claim",
      h("span.claim-title", radio(claim.id), name(claim.agent_id),
        meta(hasTwin(claim) && session(claim.session_id), `v${claim.version}`, ago(claim.at)),
        claim === claims.at(-1) && badge("stored now")),
      marked(claim.value)));

  const byParts = radio("parts", choices.some((part) => draft[part.id]));
  const picks = h("fieldset.picks", { "aria-label": "Parts" }, choices.map((part) => partChoice(id, part)));
  const other = radio("other", Boolean(draft.text));
  const text = drafted(id, "text", h("textarea", { rows: 3, spellcheck: "false" }));
  const isJson = h("input", { type: "checkbox", checked: draft.isJson ?? !claims[0].value.is_string, onchange: () => drafts.save(id, { isJson: isJson.checked }) });
  const own = h("div.own-value", field("New value", text), h("label.check", isJson, "Read it as JSON"));
  const reason = drafted(id, "reason", h("input", { maxlength: 4096, placeholder: "Reason (optional)", "aria-label": "Reason" }));
  const notice = h("div");

  function choice() {
    if (byParts.checked) return { parts: Object.fromEntries(choices.map((part) => [part.id, element.elements[part.id].value])) };
    return other.checked ? { [isJson.checked ? "json" : "text"]: text.value } : { claim: element.elements.choice.value };
  }
  function toggle() {
    own.hidden = !(text.required = other.checked);
    picks.hidden = picks.disabled = !byParts.checked;
  }
  const submit = () => resolve(choice(), reason.value);
  const element = h("form", { onsubmit: submitting(notice, submit), onchange: toggle },
    inDispute(parts, choices.length > 0),
    h("div.claims", { role: "group", "aria-label": "Claims" }, wholes),
    h("div.actions", choices.length > 0 && h("label.check", byParts, "Part by part"), h("label.check", other, "Another value")), picks, own,
    h("div.actions", reason, h("button.primary", "Resolve")), notice);
  toggle();
  return element;
}

function partChoice(about, { id, place, options }) {
  const option = (each) => h("label.claim",
    h("span.claim-title",
      h("input", { type: "radio", name: id, value: each.claim, required: true, checked: drafts.of(about)[id] === each.claim, onchange: () => drafts.save(about, { [id]: each.claim }) }),
      name(each.agents.join(", "))),
    partValue(each));
  return h("div.pick", { role: "group", "aria-label": place || "The value" }, h("h3", place), h("div.claims", options.map(option)));
}

function inDispute(parts, canMix) {
  if (!parts.length) return h("p.parts", "The claims are equal: two writers changed one number in the same way, so an increment may be lost.");
  const places = parts.filter(Boolean);
  return places.length > 0 && h("p.parts", "In dispute: ",
    places.slice(0, MOST_PARTS_NAMED).map((place, index) => [index > 0 && "; ", h("code", place)]),
    places.length > MOST_PARTS_NAMED && " and more", canMix ? ". Choose one claim whole, or go part by part." : ". The whole of the claim that you choose is stored.");
}

function toRunAgain(readers, { path, scope }) {
  if (!readers.length) return h("p.muted", "Nobody had read a losing claim.");
  return [
    h("p", `${count(readers.length, "session")} read a losing claim, and may need to run again. `,
      h("a", { href: href("trace", { target: path, scope }) }, "See what was written after reading")),
    sessions(readers.slice(0, MOST_READERS_NAMED), readers.length),
  ];
}
