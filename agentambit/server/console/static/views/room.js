import { get, post, queryOf } from "../api.js";
import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { badge, heading, meta, name as who } from "../parts/basics.js";
import { drafted, drafts, submitting } from "../parts/forms.js";
import { panel } from "../parts/panel.js";
import { ago } from "../words.js";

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
  const { name, project } = page.parameters;
  const route = `rooms/${encodeURIComponent(name)}`;
  const [notice, about, start] = [h("div"), h("div.about"), h("div")];
  const record = h("ol.record");
  const to = h("select", { "aria-label": "To" });
  let [first, last, cursor, seats] = [null, null, null, []];

  const showEarlier = submitting(notice, async () => {
    const after = Math.max(0, first - PAGE);
    const { messages } = await get(route, { project, after });
    record.prepend(...messages.filter(({ number }) => number <= first).map((each) => message(each, seats)));
    if (!(first = after)) fill(start);
  });

  // With a cursor, asking adds nothing to the audit until somebody speaks.
  async function load(ask, _, afresh) {
    if (!afresh) return ask(route, { project, after: last, cursor });
    const { room: info } = await ask(route, { project, after: Number.MAX_SAFE_INTEGER });
    const after = Math.max(0, info.last - PAGE);
    return { after, ...(await ask(route, { project, after })) };
  }

  function draw(found) {
    first = last = found.after;
    fill(start, first > 0 && h("form.pager", { onsubmit: showEarlier }, h("button", "Show earlier messages")));
    fill(record);
    update(found);
    return [about, notice, start, h("div", { role: "log", "aria-label": "Record" }, record)];
  }

  function update(found) {
    const atEnd = !record.firstChild || innerHeight + scrollY > document.body.scrollHeight - 80;
    cursor = found.cursor;
    if (!found.room) return;
    seats = found.room.seats;
    describe(found.room, about, to);
    record.append(...found.messages.map((each) => message(each, seats)));
    last = found.messages.at(-1)?.number ?? last;
    if (atEnd) queueMicrotask(() => scrollTo(0, document.body.scrollHeight));
  }

  const followed = panel(page, { load, topics: ["audit"], draw, update });

  const text = drafted(href("room", { name, project }), "text", h("input", { required: true, placeholder: "Say something", "aria-label": "Message", autocomplete: "off" }));
  const refusal = h("div");
  const say = submitting(refusal, async () => {
    await post(route + queryOf({ project }), { text: text.value, to: to.value || null });
    text.value = "";
    drafts.forget(href("room", { name, project }));
    followed.reload();
  });
  return [
    heading(name, null, { href: href("rooms"), label: "Rooms" }), followed,
    h("form.composer", { onsubmit: say }, refusal, h("div.actions", text, to, h("button.primary", "Send"))),
  ];
}

function describe({ goal, seats }, about, to) {
  fill(about, goal && h("p.goal", goal), h("p", meta("Seats"), seats.map((seat) => [" ", badge(seat.name, "plain")])));
  const names = seats.filter((seat) => seat.attention !== "none").map((seat) => seat.name);
  const chosen = to.value;
  fill(to, h("option", { value: "" }, "Everyone"), names.map((each) => h("option", { value: each, selected: each === chosen }, each)));
}

function message(each, seats) {
  const { number, kind, author, at, text, to, covers } = each;
  if (Object.hasOwn(HAPPENINGS, kind)) return h("li.happening", meta(HAPPENINGS[kind](each), ago(at)));
  const byPerson = kind === "said" && !seats.some((seat) => seat.name === author);
  return h(`li.message.${byPerson ? "person" : kind}`,
    h("header", who(author), kind !== "said" && badge(kind, kind === "summary" ? "green" : "plain"),
      meta(to && `to ${to}`, covers && `of #${covers[0]} to #${covers[1]}`, `#${number}`, ago(at))),
    h("p", text));
}
