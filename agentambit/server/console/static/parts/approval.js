// One approval: a question or held writes, and the form that decides it.

import { post } from "../api.js";
import { h } from "../dom.js";
import { href } from "../page.js";
import { ago } from "../words.js";
import { badge, marked, meta, name, scopeTag, session } from "./basics.js";
import { drafted, submitting } from "./forms.js";
import { listing } from "./listing.js";

const PROPOSALS = { append: "To be added", delete: "To be deleted" };

export const approvalList = (page, options) =>
  listing(page, {
    route: "console/approvals",
    topics: ["approvals"],
    noun: ["approval"],
    list: h("div.stack"),
    draw: card,
    news: (latest) => latest && (latest.decided_by ? `This was ${latest.status} by ${latest.decided_by}.` : "The key has changed."),
    ...options,
  });

function card(approval, row) {
  async function decide(action, note) {
    const { approval: latest, used } = await post("console/decide", { id: approval.id, stamp: approval.stamp, action, note });
    if (latest.status === "pending") return row.refuse(latest, "Nothing was written, because this changed after it was shown.");
    const late = !used && h("p.callout.amber", "This was decided meanwhile, so your answer was not used.", note && [" Your note: ", h("q", note)]);
    row.conclude(request(latest), late, verdict(latest));
  }
  return h("article.card", { "aria-label": `Approval asked by ${approval.agent_id}` },
    request(approval), approval.status === "pending" ? form(approval, decide) : verdict(approval));
}

function request({ agent_id, project_id, user_id, at, text, writes, status }) {
  const [waiting, over] = writes.length ? [" has a write on hold", " asked to write"] : [" asks", " asked"];
  return [
    h("header.card-title", h("h2", name(agent_id), status === "pending" ? waiting : over),
      meta(project_id && `project ${project_id}`, user_id && `user ${user_id}`, ago(at))),
    writes.length ? writes.map((write) => heldWrite(write, status)) : h("p.question", text),
  ];
}

function heldWrite({ path, scope, proposed, current, overtaken }, status) {
  const side = (label, version, tone) =>
    h(`div.claim.${tone}`,
      h("span.claim-title", h("strong", label), version && meta(name(version.agent_id), current?.agent_id === proposed.agent_id && session(version.session_id), version === current && `v${version.version}`, ago(version.at))),
      marked(version?.value));
  return h("div.held",
    h("p", h("a.path", { href: href("history", { path, scope }) }, path), " ", scopeTag(scope)),
    h("div.claims",
      status === "pending" && side("Stored now", current, overtaken ? "overtaken" : "current"),
      side(PROPOSALS[proposed.kind] ?? "Proposed", proposed, "proposed")));
}

const WARNINGS = {
  overtaken: ["The key changed meanwhile. ", "What is stored now was written after this was put on hold.", "I have seen the change, and approving may replace it"],
  ended: ["The key has ended. ", "It expired, or its session was closed, after this was put on hold.", "I know that approving stores a value there again"],
};

function form(approval, decide) {
  const note = drafted(approval.id, "note", h("input", { maxlength: 4096, placeholder: "Note (optional)", "aria-label": "Note" }));
  const notice = h("div");
  const warning = ([kind, [title, why, consent]]) => approval.writes.some((write) => write[kind]) &&
    h("div.callout.amber", h("p", h("strong", title), why), h("label.check", h("input", { type: "checkbox", required: true }), consent));
  return h("form", { onsubmit: submitting(notice, (button) => decide(button.value, note.value)) },
    // A form's first button is the one that Enter presses, and Enter in the note must decide nothing.
    h("button", { disabled: true, hidden: true }),
    Object.entries(WARNINGS).map(warning),
    h("div.actions", note,
      h("button", { value: "reject", formnovalidate: true }, "Reject"),
      h("button.primary", { value: "approve" }, "Approve")),
    notice);
}

function verdict({ status, decided_by, decided_at, note }) {
  return h("p", badge(status), " ", meta(decided_by && ["by ", name(decided_by)], ago(decided_at), note && h("q", note)));
}
