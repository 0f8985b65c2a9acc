import { h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, meta, name, scopeTag, table, traceId } from "../parts/basics.js";
import { CONTROLS, OF_EVENTS, filters } from "../parts/filters.js";
import { listing } from "../parts/listing.js";
import { count, moment } from "../words.js";

export function audit(page) {
  const { element, query, isSet } = filters(page, { ...CONTROLS, ...OF_EVENTS }, ["key", "agent", "op", "since"]);
  return [
    heading("Audit", "Who read and wrote what, newest first. It never holds a value."),
    element,
    listing(page, {
      route: "console/audit",
      query,
      topics: ["audit", "minute"],
      fixed: true,
      limit: 50,
      noun: ["event"],
      list: h("tbody"),
      frame: (rows) => table("Audit events", ["Time", "Agent", "Operation", "Key", "Outcome"], rows),
      draw: line,
      nothing: () => empty("audit", "No events", isSet() ? "Nothing matches these filters." : "Every read and write will be listed here."),
    }),
  ];
}

function line({ event, keys }) {
  const { at, agent_id, session_id, project_id, user_id, op, outcome, namespace, key, scope, version, told, violation, basis, trace_id } = event;
  const path = key === null ? namespace : `${namespace}/${key}`;
  // A refused outsider has no scope, and Ambit's own state has no page.
  const hasHistory = key !== null && !namespace.startsWith("_") && (scope || outcome !== "blocked" || version);
  let target = hasHistory ? h("a.path", { href: href("history", { path, scope }) }, path) : h("span.path", { title: Object.keys(event.versions ?? {}).join(", ") }, path);
  if (op === "decide") target = h("a", { href: href("approvals", { show: "decided" }) }, "an approval");
  const unlessInScope = (by, id) => id && !scope?.split("/").includes(`${by}=${id}`) && `${by} ${id}`;
  return h("tr",
    h("td.muted.time", moment(at)),
    h("td", { title: `session ${session_id ?? "none"}` }, name(agent_id), " ",
      meta(basis?.operator && "as an operator", unlessInScope("project", project_id), unlessInScope("user", user_id)), traceId(trace_id)),
    h("td", op),
    h("td.lead", target, " ", scopeTag(scope), " ", meta(version && `v${version}`, key === null && keys > 0 && count(keys, "key"), told && "told of a dispute")),
    h("td", violation ? h("a", { href: href("trace", { target: violation }) }, badge(outcome)) : badge(outcome)));
}
