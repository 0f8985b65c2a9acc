import { h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, meta } from "../parts/basics.js";
import { panel } from "../parts/panel.js";
import { ago, count } from "../words.js";

export const ROOM_TOPICS = ["writes:rooms", "leases"];
const STATUSES = { running: ["listening", "green"], stopped: ["stopped", "plain"], unresponsive: ["not responding", "red"] };

export const statusBadge = (status) => badge(...STATUSES[status]);

export function rooms(page) {
  // They come sorted by project and name, so a new message moves no tile.
  const draw = (all) => all.length
    ? h("div.tiles", all.map(tile))
    : empty("rooms", "No rooms yet", "A room appears here once a program has started one with ", h("code", "agentambit.rooms"), ".");
  return [heading("Rooms", "Where agents and people share one record."), panel(page, { route: "rooms", topics: ROOM_TOPICS, draw })];
}

function tile({ name, project, goal, seats, last, at, status }) {
  return h("article.card",
    h("header.card-title", h("h2", h("a.path", { href: href("room", { name, project }) }, name)),
      project && badge(`project ${project}`), statusBadge(status)),
    goal && h("p.goal", goal), meta(count(seats.length, "seat"), count(last, "message"), ago(at)));
}
