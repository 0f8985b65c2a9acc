// A live list of a bounded size, with the buttons that page through it.

import { get } from "../api.js";
import { fill, h, reconcile } from "../dom.js";
import { number } from "../words.js";

/**
 * `query()` gives the route's parameters, `draw` one item, and `nothing(answer)` the empty state.
 * `counted` is told the total. Call `restart` after a filter changes.
 */
export function listing(page, { route, topic, limit, list, keyOf, draw, nothing, query, counted }) {
  const [notice, blank, range] = [h("div"), h("div"), h("span")];
  const turn = (label, pages) => h("button", { onclick: () => moveTo(offset + pages * limit) }, label);
  const [previous, next] = [turn("Previous", -1), turn("Next", 1)];
  const pager = h("div.pager", { hidden: true }, range, previous, next);
  const element = h("div.listing", notice, list, blank, pager);
  let offset = 0;
  let moved = false;

  const refresh = page.watch([topic], notice, async () => {
    const afresh = moved;
    moved = false;
    const ask = () => get(route, { ...query?.(), offset, limit });
    let answer = await ask();
    if (offset && offset >= answer.total) {
      offset = 0;
      answer = await ask();
    }
    if (afresh) fill(list);
    reconcile(list, answer.items, keyOf, draw);
    fill(blank, !list.children.length && nothing(answer));
    fill(range, `${number(offset + 1)}–${number(offset + answer.items.length)} of ${number(answer.total)}`);
    counted?.(answer.total);
    pager.hidden = answer.total <= limit;
    previous.disabled = offset === 0;
    next.disabled = offset + limit >= answer.total;
  });

  function restart() {
    [offset, moved] = [0, true];
    refresh();
  }

  function moveTo(position) {
    [offset, moved] = [Math.max(0, position), true];
    refresh();
    element.scrollIntoView();
  }

  return { element, restart };
}
