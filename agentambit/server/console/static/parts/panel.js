// The one way in which a view loads anything, and keeps it current.

import { get, queryOf } from "../api.js";
import { fill, h } from "../dom.js";
import { problem } from "./basics.js";

const REST_PER_MS_OF_WORK = 3;

/**
 * An element that shows the answer to one question, and has `reload()`.
 *
 * - `query()` is the question, made from `page.parameters`. When it changes, the element is emptied
 *   at once and any answer on its way is dropped, so nothing stands under another scope's name.
 * - `route` answers it, or else `load(get, query, first)` does, with as many requests as it needs.
 * - It is asked again when one of `topics` changes, after a failure, and after a restart or an erasure.
 * - `draw(answer)` returns the contents. A later answer that differs is drawn in their place, or with
 *   `held` (true, or a test of the drawn answer) waits behind a button, or goes to `update(answer, erased)`.
 * - An erasure starts again from `draw`, unless `updatesErased` says that `update` sees to it.
 */
export function panel(page, { route, load = (ask, query) => ask(route, query), query = () => ({}), topics = [], draw, update, held, updatesErased }) {
  const [notice, offer, body] = [h("div.notice"), h("div.offer"), h("div.stack")];
  const element = h("div.panel", notice, offer, body);
  let [asked, drawn, request] = [null, null, null];
  let [due, failed, erasures, erasuresShown, restedAt] = [false, false, 0, 0, 0];

  function empty() {
    drawn = null;
    fill(body);
    fill(offer);
  }

  function show(answer) {
    drawn = JSON.stringify(answer);
    fill(offer);
    fill(body, draw(answer));
  }

  function receive(answer, first, erased) {
    if (first) show(answer);
    else if (update) update(answer, erased);
    else if (JSON.stringify(answer) === drawn) fill(offer);
    else if (held === true || held?.(JSON.parse(drawn))) fill(offer, h("button.pill", { onclick: () => show(answer) }, "Show changes"));
    else show(answer);
  }

  async function reload() {
    request?.abort();
    const mine = (request = new AbortController());
    const signal = AbortSignal.any([mine.signal, page.signal]);
    const [started, upTo, erased] = [performance.now(), erasures, erasures > erasuresShown];
    const first = drawn === null || (erased && !updatesErased);
    due = false;
    if (drawn === null && !failed) fill(notice, h("p.loading", "Loading…"));
    try {
      const answer = await load((path, parameters, options) => get(path, parameters, { ...options, signal }), query(), first);
      if (signal.aborted) return;
      fill(notice);
      receive(answer, first, erased);
      [failed, erasuresShown] = [false, upTo];
    } catch (error) {
      if (signal.aborted) return;
      if (error.status === undefined) reportError(error);
      failed = true;
      if (erased || !error.unsettled) empty();
      fill(notice, problem(error, error.unsettled && " Trying again…"));
    }
    request = null;
    restedAt = performance.now() + (performance.now() - started - 300) * REST_PER_MS_OF_WORK;
    element.dispatchEvent(new Event("loaded", { bubbles: true }));
  }

  function check({ topics: changed, erased }) {
    if (asked !== null && !element.isConnected) {
      request?.abort();
      return page.panels.delete(element);
    }
    const question = queryOf(query());
    due ||= Boolean(changed && (failed || topics.some((topic) => changed.includes(topic))));
    if (erased) erasures++;
    if (question !== asked) {
      [asked, failed] = [question, false];
      empty();
      reload();
    } else if (erased || (due && !request && (failed || performance.now() > restedAt))) {
      reload();
    }
  }

  page.panels.add(Object.assign(element, { check, reload }));
  check({});
  return element;
}
