import { h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, meta } from "../parts/basics.js";
import { panel } from "../parts/panel.js";
import { ago, count } from "../words.js";

export function rooms(page) {
  const draw = (all) => all.length
    ? h("div.tiles", all.toSorted((a, b) => Date.parse(b.at) - Date.parse(a.at)).map(tile))
    : empty("rooms", "No rooms yet", "A room appears here once a program has started one with ", h("code", "agentambit.rooms"), ".");
  return [heading("Rooms", "Where agents and people share one record."), panel(page, { route: "rooms", topics: ["writes"], held: true, draw })];
}

function tile({ name, project, goal, seats, last, at }) {
  return h("article.card",
    h("header.card-title", h("h2", h("a.path", { href: href("room", { name, project }) }, name)), project && badge(`project ${project}`)),
    goal && h("p.goal", goal), meta(count(seats.length, "seat"), count(last, "message"), ago(at)));
}
