import { get } from "../api.js";
import { fill, h } from "../dom.js";
import { href } from "../page.js";
import { badge, empty, heading, meta } from "../parts/basics.js";
import { ago, count } from "../words.js";

export function rooms(page) {
  const [notice, result] = [h("div"), h("div")];
  page.watch([], notice, async () => {
    const all = (await get("rooms")).sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
    fill(result, all.length
      ? h("div.tiles", all.map(tile))
      : empty("rooms", "No rooms yet", "A room appears here once a program has started one with ", h("code", "agentambit.rooms"), "."));
  });
  return [heading("Rooms", "Where agents and people share one record."), notice, result];
}

function tile({ name, project, goal, seats, last, at }) {
  return h("article.card",
    h("header.card-title", h("h2", h("a.path", { href: href("room", { name, project }) }, name)), project && badge(`project ${project}`)),
    goal && h("p.goal", goal), meta(count(seats.length, "seat"), count(last, "message"), ago(at)));
}
