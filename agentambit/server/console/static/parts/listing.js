// A list that pages by cursor, and in which nothing moves until a person asks.

import { fill, h } from "../dom.js";
import { count, number } from "../words.js";
import { meta } from "./basics.js";
import { drafts } from "./forms.js";
import { panel } from "./panel.js";

const stampOf = (item) => item && (item.stamp ?? JSON.stringify(item));

/**
 * A panel for a route that answers with a `Slice`: `items` that each have an `id`, and so on.
 *
 * A row on screen keeps its place. If its item changes or goes, the row says so, and new items wait
 * behind a button. An item's `stamp`, if it has one, says which changes matter.
 *
 * - `draw(item, row)` draws an item. After an action, call `row.conclude` or `row.refuse`.
 * - `frame(rows)` wraps the element `list`, `nothing()` is the empty state, and `noun` what is counted.
 * - `news(latest)` words a change. `latest` is undefined if the item is gone.
 * - `note(answer)` goes above the list. `fixed` says that items never change.
 * - With `all`, a link, it shows only a first page, as one of several lists. `counted` is told the total and the items.
 */
export function listing(page, { route, topics, query = () => ({}), limit, noun, list, frame = (rows) => rows, draw, nothing, news, note, fixed, all, counted }) {
  const [total, offer, pager, contents] = [h("span", { role: "status" }), h("span"), h("div.pager"), h("div.stack")];
  let [rows, newest] = [[], null];

  async function load(get, asked, first) {
    const shown = first || fixed ? null : rows.map((row) => row.item.id).join();
    for (;;) {
      const answer = await get(route, { ...asked, shown });
      if (answer.caught_up !== false) return answer;
      if (first && answer.total) fill(element.querySelector(".loading") ?? total, `Reading the workspace: ${number(answer.total)} so far…`);
    }
  }

  function start(answer) {
    rows = answer.items.map((item) => new Row(item, draw, page));
    fill(list, rows.map((row) => row.element));
    fill(contents, rows.length ? frame(list) : page.parameters.after && !all ? h("p.all-clear", "There is nothing further.") : nothing(answer));
    fill(pager, all ? answer.next && h("a", { href: all }, "See all") : turning(page, answer.next));
    fill(offer);
    tally(answer);
    return [h("div.tally", total, offer), contents, pager];
  }

  function tally(answer) {
    fill(total, meta(answer.total > 0 && !all && count(answer.total, ...noun), note?.(answer)));
    counted?.(answer.total, answer.items);
  }

  function update(answer, erased) {
    if (!rows.length && !all) return start(answer);
    const latest = new Map([...answer.items, ...(answer.shown ?? [])].map((item) => [item.id, item]));
    for (const row of fixed ? [] : rows) {
      // A route without `shown` cannot tell an item that is gone from one that is on another page.
      if (latest.has(row.item.id) || answer.shown || !answer.next || erased) row.compare(latest.get(row.item.id), erased, news);
    }
    const known = new Set(rows.filter((row) => !row.concluded || stampOf(row.item) === stampOf(latest.get(row.item.id))).map((row) => row.item.id));
    const fresh = answer.items.filter((item) => !known.has(item.id)).length;
    const label = fresh ? `Show ${number(fresh)}${fresh === limit ? " or more" : ""} new` : rows.length > answer.items.length && "Tidy up";
    if (offer.textContent !== (label || "")) fill(offer, label && h("button.pill", { onclick: () => start(newest) }, label));
    newest = answer;
    tally(answer);
  }

  const element = panel(page, { load, topics, query: () => ({ ...query(), limit, after: all ? null : page.parameters.after }), draw: start, update, updatesErased: true });
  return element;
}

/** The buttons that page. The cursors of earlier pages are kept in the browser's history. */
export function turning(page, next) {
  const { after } = page.parameters;
  const trail = history.state?.trail ?? [];
  const turn = (label, to, before) => h("button", { disabled: to === undefined, onclick() {
    page.go({ after: to }, { trail: before });
    scrollTo(0, 0);
  } }, label);
  return (after || next) && [
    turn(after && !trail.length ? "First page" : "Previous", after ? trail.at(-1) ?? null : undefined, trail.slice(0, -1)),
    turn("Next", next ?? undefined, [...trail, after ?? null]),
  ];
}

class Row {
  /** Its action is done, and it shows the outcome. */
  concluded = false;
  #draw;
  #page;
  #latest;

  constructor(item, draw, page) {
    [this.item, this.#draw, this.#page] = [item, draw, page];
    this.element = this.#drawn(item);
  }

  #drawn(item) {
    this.#vetDraft(item);
    const element = this.#draw(item, this);
    element.classList.add("row");
    element.addEventListener("input", () => drafts.save(item.id, { stamp: stampOf(item) }));
    return element;
  }

  /** After an erasure, a draft stays only if what it is about is still the same. */
  #vetDraft(latest) {
    const { doubted, stamp } = drafts.of(this.item.id);
    if (doubted && stamp === stampOf(latest)) drafts.save(this.item.id, { doubted: false });
    else if (doubted) drafts.forget(this.item.id);
  }

  /** Draw it again, no shorter than it was, so that the rows below do not move up. */
  show(item) {
    const fresh = this.#drawn(item);
    fresh.style.minHeight = `${this.element.getBoundingClientRect().height}px`;
    this.element.replaceWith(fresh);
    [this.item, this.element, this.concluded] = [item, fresh, false];
  }

  /** Say that an action was refused, because what it was about has changed. */
  refuse(latest, ...words) {
    const warning = h("p.callout.amber", { role: "alert", tabindex: -1 }, words);
    if (latest) this.show(latest);
    else this.element.querySelector(":scope > .callout")?.remove();
    this.element.querySelector("form").before(warning);
    warning.focus({ preventScroll: true });
    this.#page.nudge();
  }

  /** Show the outcome of an action in place of the row's contents, and take the focus there. */
  conclude(...children) {
    const outcome = h("div.outcome", { role: "status", tabindex: -1 }, children);
    this.#replaceContents(outcome);
    outcome.focus({ preventScroll: true });
    this.#page.nudge();
  }

  #replaceContents(contents) {
    this.element.style.minHeight = `${this.element.getBoundingClientRect().height}px`;
    this.element.classList.remove("stale");
    fill(this.element, contents);
    drafts.forget(this.item.id);
    this.concluded = true;
  }

  compare(latest, erased, news) {
    this.#latest = latest;
    const same = stampOf(latest) === stampOf(this.item);
    if (erased) this.#vetDraft(latest);
    if (erased && (!same || this.concluded)) return this.#erase(latest);
    if (this.concluded) return;
    if (same) return this.element.matches(".stale") && this.show(latest);
    if (latest && !this.element.matches(".stale, :has(form), :focus-within") && this.#fits(latest)) {
      this.show(latest);
      return this.element.classList.add("updated");
    }
    this.#flag(news?.(latest) ?? (latest ? "This has changed." : "This is gone."), Boolean(latest));
  }

  #fits(item) {
    const trial = this.#draw(item, this);
    trial.classList.add("row");
    this.element.after(trial);
    const fits = Math.abs(trial.offsetHeight - this.element.offsetHeight) <= 1;
    trial.remove();
    return fits;
  }

  #erase(latest) {
    if (latest && !this.concluded && !this.element.matches(":has(form)")) return this.show(latest);
    const words = "Hidden, because values have been erased from the workspace.";
    this.#replaceContents(h(this.element.matches("tr") ? "td.erased" : "p.erased", { colspan: 9 }, words));
    this.item = { id: this.item.id };
  }

  /** Say what happened, over the row. Its text can still be typed in and copied, but it cannot act. */
  #flag(words, canShow) {
    const flag = h(this.element.matches("tr") ? "td.flag" : "div.flag", { role: "status" }, h("span", words),
      canShow && h("button.pill", { type: "button", onclick: () => this.show(this.#latest) }, "Show it"));
    const earlier = this.element.querySelector(":scope > .flag");
    if (earlier?.textContent !== flag.textContent) {
      earlier?.remove();
      this.element.append(flag);
    }
    this.element.classList.add("stale");
    for (const button of this.element.querySelectorAll("form:not([data-unsettled], [aria-busy]) button")) button.disabled = true;
  }
}
