import { get } from "../api.js";
import { fill, h, reconcile } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, filter, heading, meta, name, table, traceId } from "../parts/basics.js";
import { count, moment } from "../words.js";

const PAGE = 50;
const OPS = ["read", "write", "delete", "list", "assert", "annotate", "expire", "archive", "report", "decide", "erase"];
const OUTCOMES = ["ok", "miss", "conflict", "emitted", "logged", "blocked", "held", "observed"];

export function audit(page) {
  const [notice, blank, rows, status] = [h("div"), h("div"), h("tbody"), h("span", { role: "status" })];
  const listed = table("Audit events", ["Time", "Agent", "Operation", "Key", "Outcome"], rows);
  const newer = h("button", { disabled: true, onclick: () => turn(starts.slice(0, -1)) }, "Newer");
  const older = h("button", { disabled: true, onclick: () => turn([...starts, next]) }, "Older");
  /** Where each page visited so far starts. The first starts at the end of the audit. */
  let starts = [null];
  let next = null;
  let displayed = null;
  listed.hidden = true;

  const refresh = page.watch(["audit"], notice, async () => {
    const asked = starts;
    const onFirstPage = asked.length === 1;
    if (displayed?.starts === asked && !onFirstPage) return;
    const kept = displayed?.starts === asked ? displayed : null;
    const found = await search(page, asked.at(-1), kept, status, () => asked === starts && status.isConnected);
    if (asked !== starts) return;
    displayed = { ...found, starts };
    next = found.next;
    reconcile(rows, found.items, (row) => row.position, line);
    listed.hidden = !found.items.length;
    fill(blank, listed.hidden && empty("audit", "No events", found.total ? "Nothing matches these filters." : "Every read and write will be listed here."));
    fill(status, `${count(found.total, "event")} in all`);
    newer.disabled = onFirstPage;
    older.disabled = next === null;
  });

  function turn(pages) {
    starts = pages;
    older.disabled = newer.disabled = true;
    scrollTo(0, 0);
    refresh();
  }

  const restart = () => turn([null]);
  return [
    heading("Audit", "Who read and wrote what, newest first. It never holds a value."),
    h("div.filters", { role: "search" },
      filter(page, "namespace", "Namespace", restart), filter(page, "key", "Key", restart), filter(page, "agent", "Agent", restart),
      filter(page, "op", "Operation", restart, OPS), filter(page, "outcome", "Outcome", restart, OUTCOMES)),
    notice, listed, blank, h("div.pager", status, newer, older),
  ];
}

/** Fill a page from the server's short answers. With a page already `kept`, fetch only what is new. */
async function search(page, before, kept, status, stillWanted) {
  const { namespace, key, agent, op, outcome } = page.parameters;
  const items = [];
  let answer, total;
  do {
    answer = await get("console/audit", { namespace, key, agent, op, outcome, before, after: kept?.total, limit: PAGE - items.length });
    if (answer.caught_up) {
      total ??= answer.total;
      items.push(...answer.items);
      before = answer.next;
    }
    if (!kept) fill(status, answer.caught_up ? "Searching…" : `Reading the audit: ${count(answer.total, "event")} so far…`);
  } while (stillWanted() && (!answer.caught_up || (before !== null && items.length < PAGE)));
  const all = [...items, ...(kept?.items ?? [])].slice(0, PAGE);
  return { items: all, total, next: (all.length === PAGE && all.at(-1).position) || null };
}

function line({ event, keys }) {
  const { at, agent_id, session_id, project_id, user_id, op, outcome, namespace, key, scope, version, told, violation, trace_id } = event;
  const path = `${namespace}/${key}`;
  let target = h("a.path", { href: href("history", { path, scope }) }, path);
  if (key === null) target = h("span.path", { title: Object.keys(event.versions ?? {}).join(", ") }, namespace);
  if (op === "decide") target = h("a", { href: href("approvals", { show: "decided" }) }, "an approval");
  return h("tr",
    h("td.muted.time", moment(at)),
    h("td", { title: `session ${session_id ?? "none"}, user ${user_id ?? "none"}` }, name(agent_id), " ", meta(project_id), traceId(trace_id)),
    h("td", op),
    h("td.lead", target, " ", meta(version && `v${version}`, key === null && keys > 0 && count(keys, "key"), told && "told of a dispute")),
    h("td", violation ? h("a", { href: href("trace", { target: violation }) }, badge(outcome)) : badge(outcome)));
}
