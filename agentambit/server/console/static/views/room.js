import { get, post, queryOf } from "../api.js";
import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { badge, heading, meta, name as who } from "../parts/basics.js";
import { composer } from "../parts/composer.js";
import { submitting } from "../parts/forms.js";
import { panel } from "../parts/panel.js";
import { ago } from "../words.js";
import { ROOM_TOPICS, statusBadge } from "./rooms.js";

const PAGE = 100;
const CLOSINGS = {
  quiet: "The exchange ended in quiet",
  turns: "The exchange used up its turns",
  time: "The exchange ran out of time",
  aborted: "The exchange was aborted",
  interrupted: "The exchange was interrupted",
};
const HAPPENINGS = {
  arrived: ({ author }) => `${author} arrived`,
  left: ({ author }) => `${author} left`,
  seated: ({ author }) => `${author} took a seat`,
  unseated: ({ author }) => `${author} gave up its seat`,
  started: () => "The room started",
  stopped: () => "The room stopped",
  skipped: ({ reason }) => `No summary was written: ${reason}`,
  closed: ({ reason, failed }) => `${CLOSINGS[reason] ?? reason}${failed.length ? `; failed: ${failed.join(", ")}` : ""}`,
};

export function room(page) {
  const { name = "", project } = page.parameters;
  const route = `rooms/${encodeURIComponent(name)}`;
  const [notice, about, start, record] = [h("div"), h("div.about"), h("div"), h("ol.record")];
  let [first, last, cursor, info, roster] = [null, null, null, null, null];

  // With a cursor, asking adds nothing to the audit until somebody speaks.
  async function load(ask, _, afresh) {
    const after = afresh ? Math.max(0, (await ask(route, { project, after: Number.MAX_SAFE_INTEGER })).room.last - PAGE) : last;
    const found = await ask(route, { project, after, cursor: afresh ? null : cursor });
    if (afresh || found.messages.some(changesRoster)) found.roster = await ask(`${route}/roster`, { project });
    if (afresh) Object.assign(found, await ask(`${route}/preferences`, { project }));
    return { after, ...found };
  }

  const changesRoster = ({ kind, author }) =>
    kind === "said" ? ![...roster.people, ...info.seats.map((seat) => seat.name)].includes(author) : ["arrived", "seated", "started"].includes(kind);

  function draw(found) {
    first = last = found.after;
    fill(start, first > 0 && h("form.pager", { onsubmit: showEarlier }, h("button", "Show earlier messages")));
    fill(record);
    update(found);
    return [about, preferences(`${route}/preferences${queryOf({ project })}`, found.preferences), notice, start,
      h("div", { role: "log", "aria-label": "Record" }, record)];
  }

  function update(found) {
    const atEnd = !record.firstChild || innerHeight + scrollY > document.body.scrollHeight - 120;
    [cursor, info, roster] = [found.cursor, found.room ?? info, found.roster ?? roster];
    fill(notice);
    fill(about, info.goal && h("p.goal", info.goal),
      info.seats.length > 0 && h("p", meta("Seats"), info.seats.map((seat) => [" ", badge(seat.name, "plain")])));
    box.showStatus(found.status, statusBadge(found.status), " ", meta(who(name), info.project && `project ${info.project}`));
    box.offer(info.seats.filter((seat) => seat.attention !== "none").map((seat) => seat.name), roster.people);
    record.append(...found.messages.map((each) => message(each, roster)));
    last = found.messages.at(-1)?.number ?? last;
    if (atEnd) queueMicrotask(() => scrollTo(0, document.body.scrollHeight));
  }

  const showEarlier = submitting(notice, async () => {
    const [top, after] = [record.firstChild, Math.max(0, first - PAGE)];
    const { messages } = await get(route, { project, after }).catch(() => {
      throw Object.assign(new Error("The earlier messages did not load."), { status: 0 });
    });
    if (top !== record.firstChild) return; // an erasure has started the record again
    const before = top?.getBoundingClientRect().top;
    record.prepend(...messages.filter(({ number }) => number <= first).map((each) => message(each, roster)));
    if (!(first = after)) fill(start);
    if (top) scrollBy(0, top.getBoundingClientRect().top - before);
  });

  const box = composer(href("room", { name, project }), async (said, requestId) => {
    await post(route + queryOf({ project }), said, { requestId });
    followed.reload();
  });
  const followed = panel(page, { load, topics: ROOM_TOPICS, draw, update });
  return [heading(name, null, { href: href("rooms"), label: "Rooms" }), followed, box.element];
}

function preferences(route, known) {
  const [notice, saved] = [h("div"), h("span.muted", { role: "status" })];
  const box = h("input", { value: known, "aria-label": "How you like your summaries", placeholder: "Lead with the decision.", oninput: () => fill(saved) });
  const save = submitting(notice, async () => {
    await post(route, { preferences: box.value });
    fill(saved, "Saved. Only the assistant sees it.");
  });
  return h("details", h("summary", "Your summaries"), h("form.stack", { onsubmit: save }, notice, h("div.actions", box, h("button", "Save"), saved)));
}

function message(each, { agents }) {
  const { number, kind, author, at, text, to, covers } = each;
  if (Object.hasOwn(HAPPENINGS, kind)) return h("li.happening", meta(HAPPENINGS[kind](each), ago(at)));
  const byPerson = kind === "said" && !agents.includes(author);
  return h(`li.message.${byPerson ? "person" : kind}`,
    h("header", who(author), kind !== "said" && badge(kind, kind === "summary" ? "green" : "plain"),
      meta(to && `to ${to}`, covers && `of #${covers[0]} to #${covers[1]}`, `#${number}`, ago(at))),
    h("p", text));
}
