// One contradiction: two statements side by side, and the form that dismisses it.

import { post } from "../api.js";
import { h } from "../dom.js";
import { href } from "../page.js";
import { ago } from "../words.js";
import { badge, marked, meta, name, scopeTag } from "./basics.js";
import { submitting } from "./forms.js";

export function contradictionCard({ violation, scope, statements, others, unjudged }, row) {
  const title = () => h("header.card-title", h("h2.path", unjudged ? "Similar, and not yet judged" : "Contradiction"), scopeTag(scope),
    h("span.links", h("a", { href: href("trace", { target: violation }) }, "Trace")));
  const side = ({ path, agent_id, version, at, value }) =>
    h("div.claim", h("span.claim-title", name(agent_id), meta(h("a", { href: href("history", { path, scope }) }, path), `v${version}`, ago(at))), marked(value));
  const sides = (some) => h("div.claims", some.map(side));

  async function dismiss() {
    const { dismissed_by } = await post("console/dismiss", { id: violation });
    row.conclude(title(), h("p", badge("dismissed"), " by ", name(dismissed_by), ". This pair is not raised again."), sides(statements));
  }

  const notice = h("div");
  return h("article.card", { "aria-label": `Contradiction in ${statements[1].path}` }, title(),
    h("form", { onsubmit: submitting(notice, dismiss) }, sides(statements),
      others.length > 0 && [h("p.muted", "The later one is also set against what follows, and dismissing clears that too."), sides(others)],
      h("div.actions", h("span.muted.advice", "It ends when either is changed, deleted or retracted."), h("button", "Dismiss: they do not conflict")), notice));
}
