// What a view is given. The address holds all of its state: scope, period, filters and page.

import { queryOf } from "./api.js";

export const href = (view, parameters) => `#/${view}${queryOf(parameters)}`;

export class Page {
  /** Each has `check(news)`, and is added by `panel`. */
  panels = new Set();
  #left = new AbortController();

  /** `nudge` asks the server what has changed, without waiting for the next poll. */
  constructor(view, query, nudge) {
    this.view = view;
    this.parameters = Object.fromEntries(new URLSearchParams(query));
    this.nudge = nudge;
    this.signal = this.#left.signal;
  }

  /** Change the address as a step that Back undoes. Lists start again unless `changes` has `after`. */
  go(changes, state = {}) {
    this.#move("pushState", changes, state);
  }

  /** Change the address in place, as for each letter of a search. */
  set(changes) {
    this.#move("replaceState", changes, {});
  }

  #move(how, changes, state) {
    if (this.signal.aborted) return;
    this.parameters = { ...this.parameters, after: null, ...changes };
    history[how](state, "", href(this.view, this.parameters));
    this.tell({});
  }

  /** Pass on a poll's news: the `topics` that changed, and whether anything was `erased`. */
  tell(news) {
    for (const panel of [...this.panels]) panel.check(news);
  }

  leave() {
    this.#left.abort();
    this.panels.clear();
  }
}
