// What a view is given: its parameters from the URL, and a way to stay current.

import { queryOf } from "./api.js";
import { fill, h } from "./dom.js";
import { problem } from "./parts/basics.js";

export const href = (view, parameters) => `#/${view}${queryOf(parameters)}`;

export class Page {
  #watchers = new Set();

  /** `nudge` asks the server what has changed, without waiting for the next poll. */
  constructor(view, query, nudge) {
    this.view = view;
    this.parameters = Object.fromEntries(new URLSearchParams(query));
    this.nudge = nudge;
  }

  /** Keep a filter in the URL, so that the page can be reloaded, shared and gone back to. */
  remember(changes) {
    Object.assign(this.parameters, changes);
    history.replaceState(null, "", href(this.view, this.parameters));
  }

  /**
   * Run `load` now, and again when one of the topics changes. A failure is shown in `notice`
   * and retried. Returns a function that runs it once more; runs never overlap.
   */
  watch(topics, notice, load) {
    const watcher = { topics, running: false, due: false, failed: false };
    watcher.run = async () => {
      watcher.due = true;
      if (watcher.running) return;
      watcher.running = true;
      while (watcher.due) {
        watcher.due = watcher.failed = false;
        try {
          await load();
          fill(notice);
        } catch (error) {
          watcher.failed = error.status === 0 || error.status >= 500;
          fill(notice, problem(error));
        }
      }
      watcher.running = false;
    };
    this.#watchers.add(watcher);
    fill(notice, h("p.loading", "Loading…"));
    watcher.run();
    return watcher.run;
  }

  changed(topics) {
    for (const watcher of this.#watchers) {
      if (watcher.failed || watcher.topics.some((topic) => topics.includes(topic))) watcher.run();
    }
  }
}
