import { PATIENT, post, queryOf } from "../api.js";
import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, field, heading, meta, name, scopeTag, sessions } from "../parts/basics.js";
import { drafted, drafts, submitting, tabs } from "../parts/forms.js";
import { panel } from "../parts/panel.js";
import { count, number } from "../words.js";

const ACTIONS = {
  deleted: "deleted, with no earlier value to go back to",
  cleaned: "the retracted parts come out, and others’ edits stay",
  flagged: "retracted parts stay among others’ edits, so readers are warned",
  items: "its other items stay",
  kept: "its value is a later one, and stays",
};

export function retract(page) {
  const { path, scope, version, agent_id, session_id, project_id, user_id } = page.parameters;
  const selections = {
    version: { path, scope, version: Number(version) },
    session: { agent_id, session_id, project_id, user_id },
    agent: { agent_id },
  };
  const choices = { version: "Version", ...(session_id && { session: "Session" }), agent: "Agent" };
  const what = () => (Object.hasOwn(choices, page.parameters.what) ? page.parameters.what : "version");
  const subjects = {
    version: () => [`Version ${version} of `, h("span.path", path)],
    session: () => ["All that ", name(agent_id), " wrote in session ", h("code", session_id)],
    agent: () => ["All that ", name(agent_id), " ever wrote, in every scope"],
  };

  function draw(preview) {
    if (!preview.totals.entries && !preview.totals.rejected && !preview.totals.sessions) {
      return [empty("approvals", "Nothing to retract", "It has been retracted already, or is no longer stored."), unreached(preview)];
    }
    return card(preview, selections[what()], subjects[what()]);
  }
  return [
    h("div.top", heading("Retract", "Take writes back, and tell the readers of what was built on them.", { href: href("trace", { target: path, scope }), label: "Trace" }),
      tabs(page, "what", "What to retract", choices)),
    panel(page, { load: (get, query) => get("console/retraction", query, PATIENT), query: () => selections[what()], held: true, draw }),
  ];
}

function card(preview, selection, subject, warning) {
  const [about, notice] = [`retract${queryOf(selection)}`, h("div")];
  const reason = drafted(about, "reason", h("input", { required: true, maxlength: 1000 }));

  async function confirm() {
    const { id, preview: latest } = await post("console/retract", { selection, stamp: preview.stamp, at: preview.at, reason: reason.value }, PATIENT);
    if (!id) {
      const changed = h("p.callout.amber", { role: "alert", tabindex: -1 }, h("strong", "Nothing was retracted. "), "This changed after it was shown, and here is what would happen now.");
      element.replaceWith(card(latest, selection, subject, changed));
      return changed.focus();
    }
    drafts.forget(about);
    const outcome = h("div.outcome", { role: "status", tabindex: -1 }, h("h2", badge("retracted"), " ", subject()), effects(latest ?? preview, "Retracted"),
      h("p.muted", "To undo it: ", h("code", `ambit retract --undo ${id}`)));
    fill(element, outcome);
    outcome.focus();
  }

  const element = h("article.card", { "aria-label": "Retraction" }, h("h2", subject()), warning, effects(preview, "This would retract"),
    h("form", { onsubmit: submitting(notice, confirm) },
      // Enter in the reason presses a form's first button, and must retract nothing.
      h("button", { disabled: true, hidden: true }),
      field("Reason, which agents in any scope may be shown", reason), h("div.actions", h("button.primary.danger", "Retract")), notice));
  return element;
}

function effects(preview, verb) {
  const { entries, suspects, totals } = preview;
  const link = ([namespace, scope, key]) =>
    [h("a.path", { href: href("history", { path: `${namespace}/${key}`, scope }) }, `${namespace}/${key}`), " ", scopeTag(scope), " "];
  const list = (items, total) => h("ul.readers", items.map((item) => h("li", item)), total > items.length && h("li.muted", `and ${number(total - items.length)} more`));
  const entry = ({ address, versions: [first, ...rest], action, restored_from }) =>
    [link(address), meta(`v${first}${rest.length ? ` and ${number(rest.length)} more` : ""}`, ACTIONS[action] ?? `back to the value of v${restored_from}`)];
  return [
    h("section", h("h3", `${verb} ${count(totals.versions, "version")} of ${count(totals.entries, "entry", "entries")}`), list(entries.map(entry), totals.entries)),
    totals.rejected > 0 && h("h3", `With it, ${count(totals.rejected, "held write is", "held writes are")} rejected`),
    suspects.length > 0 && h("section", h("h3", "Written after reading one, so their readers are told"), list(suspects.map(link), totals.suspects)),
    totals.sessions > 0 && h("section", h("h3", "Sessions that may need to run again"), sessions(preview.sessions, totals.sessions)),
    preview.audit_pruned && h("p.callout.amber", "The audit does not go back to the first of them, so earlier readers are missing."),
    unreached(preview),
  ];
}

const unreached = ({ unreadable }) =>
  unreadable.length > 0 && h("p.callout.red", h("strong", "Not reached: "), unreadable.join("; "), ". Repair that, then retract again.");
