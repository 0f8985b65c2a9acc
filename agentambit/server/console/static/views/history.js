import { h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, marked, meta, name, session } from "../parts/basics.js";
import { listing } from "../parts/listing.js";
import { count, moment, scopeName } from "../words.js";

const KINDS = { resolve: "resolved", delete: "deleted", append: "appended" };

export function history(page) {
  const { path = "", scope } = page.parameters;
  const [namespace] = path.split("/");
  const audit = href("audit", { key: path, scope });
  return [
    h("div.top", heading(path, scopeName(scope), { href: href("namespace", { name: namespace, scope }), label: namespace }),
      h("span.links", h("a", { href: href("blame", { path, scope }) }, "Blame"), h("a", { href: href("trace", { target: path, scope }) }, "Trace"), h("a", { href: audit }, "Audit"))),
    listing(page, {
      route: "console/history",
      query: () => ({ path, scope }),
      topics: [`writes:${namespace}`, "policy"],
      limit: 20,
      list: h("ol.timeline"),
      draw: revision,
      note: ({ disputed }) => disputed && [badge("disputed"), " ", h("a", { href: href("disputes", { key: path, scope }) }, "Compare the claims")],
      nothing: ({ erased }) => empty("audit", erased ? "This key was erased" : "No versions are stored", h("a", { href: audit }, "The audit"),
        erased ? " says when, and by whom." : " says whether this key expired or was never written."),
    }),
  ];
}

function revision({ version, kind, erased, agent_id, session_id, at, reason, value: display, changes, remarks, retracted, restores, suspicions }) {
  const state = erased ? "erased" : restores && kind === "resolve" ? "restored" : KINDS[kind];
  return h("li", h("span.version", `v${version}`),
    h("article.card", { "aria-label": `Version ${version}` },
      h("header.card-title", h("h2", name(agent_id)), state && badge(state), retracted && badge("retracted"),
        meta(moment(at), !restores && session(session_id), reason && !erased && h("q", reason), changes?.parts.length === 0 && "same value")),
      remarks.map(remark), suspicions.map(suspicion),
      erased ? h("span.value.none", "Its value has been erased.") : marked(display, changes)));
}

const remark = ({ agent_id, was, more }) =>
  h("div.callout.plain.remark",
    h("p", "Replaced what ", name(agent_id), " wrote, after seeing it. Readers are told for a while, and there is nothing to settle."),
    was.map((text) => h("span.value.json", `was: ${text}`)), more > 0 && h("p", `And ${count(more, "other part")}.`));

const suspicion = ({ quotes, source, reason }) =>
  h("p.callout.violet", h("strong", "Suspect. "), quotes ? "It still holds parts of" : "It was written after reading",
    " a version", source && [" of ", h("span.path", source)], " that has been retracted", reason ? [": ", h("q", reason)] : ".");
