import { h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, meta } from "../parts/basics.js";
import { search } from "../parts/forms.js";
import { listing } from "../parts/listing.js";
import { ago, count } from "../words.js";

export const ROOM_TOPICS = ["writes:rooms", "leases"];
const STATUSES = { running: ["listening", "green"], stopped: ["stopped", "plain"], unresponsive: ["not responding", "red"] };

export const statusBadge = (status) => badge(...STATUSES[status]);

export function rooms(page) {
  const query = () => ({ search: page.parameters.search });
  const nothing = () => page.parameters.search
    ? empty("rooms", "No rooms here", "No project with a room matches.")
    : empty("rooms", "No rooms yet", "A room appears here once a program has started one with ", h("code", "agentambit.rooms"), ".");
  return [
    heading("Rooms", "Where agents and people share one record."),
    h("div.filters", { role: "search" }, search(page, "search", "Find a project")),
    listing(page, { route: "console/rooms", query, topics: ROOM_TOPICS, limit: 20, list: h("div.tiles"), draw: ({ room }) => tile(room), nothing }),
  ];
}

function tile({ name, project, goal, seats, last, at, status }) {
  return h("article.card",
    h("header.card-title", h("h2", h("a.path", { href: href("room", { name, project }) }, name)),
      project && badge(`project ${project}`), statusBadge(status)),
    goal && h("p.goal", goal), meta(count(seats.length, "seat"), count(last, "message"), ago(at)));
}
