// The frame around every view: navigation, who is signed in, and the state of the connection.

import { fill, h } from "./dom.js";
import { href } from "./page.js";
import { icon } from "./parts/icons.js";
import { ShadowBanner } from "./parts/shadow.js";
import { approvals } from "./views/approvals.js";
import { audit } from "./views/audit.js";
import { briefing } from "./views/briefing.js";
import { disputes } from "./views/disputes.js";
import { graph } from "./views/graph.js";
import { history } from "./views/history.js";
import { namespace } from "./views/namespace.js";
import { namespaces } from "./views/namespaces.js";
import { room } from "./views/room.js";
import { rooms } from "./views/rooms.js";
import { trace } from "./views/trace.js";
import { violations } from "./views/violations.js";
import { capital, number } from "./words.js";

const DAILY = { briefing, disputes, approvals, violations };
const OCCASIONAL = { namespaces, audit, rooms, graph };
const VIEWS = { ...DAILY, ...OCCASIONAL, namespace, history, room, trace };
const FOUND_UNDER = { namespace: "namespaces", history: "namespaces", room: "rooms", trace: "violations" };
const THEMES = { auto: "light dark", light: "light", dark: "dark" };

export class Shell {
  static has = (name) => Object.hasOwn(VIEWS, name);

  #links = {};
  #counts = { disputes: h("span.count"), approvals: h("span.count") };
  #returnTo;
  #main = h("main", { tabindex: -1, onloaded: () => this.#restoreScroll(), onclick: noteScroll });
  #banner = h("div.banner", { role: "status" });
  #shadow = new ShadowBanner();
  #namespaces = h("datalist", { id: "namespace-names" });
  #operator = h("strong");
  #workspace = h("span");
  #more = h("button.more", { "aria-expanded": "false", onclick: () => this.#openMore(!this.#moreIsOpen) },
    icon("more"), h("span", "More"));

  constructor(signOut) {
    const link = (name) =>
      (this.#links[name] = h("a", { href: href(name) }, icon(name), h("span", capital(name)), this.#counts[name]));
    const closeOnEscape = (event) => {
      if (event.key !== "Escape" || !this.#moreIsOpen) return;
      this.#openMore(false);
      this.#more.focus();
    };
    this.element = h("div.shell",
      h("button.skip", { onclick: () => this.#main.focus() }, "Skip to content"),
      h("nav", { "aria-label": "Main", onkeydown: closeOnEscape },
        h("div.brand", h("img", { src: "icons/icon.svg", alt: "" }), "Ambit"),
        Object.keys(DAILY).map(link),
        this.#more,
        h("div.occasional", Object.keys(OCCASIONAL).map(link),
          h("div.account", h("p", this.#operator, this.#workspace),
            h("div.actions", themeChoice(), h("button.quiet", { onclick: () => signOut() }, "Sign out"))))),
      h("div.content", { onclick: () => this.#openMore(false) }, this.#banner, this.#shadow.element, this.#main),
      this.#namespaces);
  }

  show(page, { moveFocus }) {
    const section = FOUND_UNDER[page.view] ?? page.view;
    for (const [name, link] of Object.entries(this.#links)) link.ariaCurrent = name === section ? "page" : null;
    this.#openMore(false);
    fill(this.#main, VIEWS[page.view](page));
    document.title = `${this.#main.querySelector("h1").textContent} · Ambit`;
    scrollTo(0, 0);
    this.#returnTo = window.history.state?.scrolled;
    if (moveFocus) this.#main.focus({ preventScroll: true });
  }

  showStatus(status) {
    for (const [name, badge] of Object.entries(this.#counts)) fill(badge, status[name] && number(status[name]));
    this.#shadow.show(status.in_shadow);
    fill(this.#operator, status.operator);
    fill(this.#workspace, status.workspace.split(/[\\/]/).at(-1)).title = status.workspace;
    if (this.#namespaces.textContent !== status.namespaces.join("")) fill(this.#namespaces, status.namespaces.map((name) => h("option", name)));
    if (status.damage) this.#announce(`Some violations are missing here. ${capital(status.damage)}`);
    else this.#announce(status.caught_up ? "" : "Catching up with the workspace. Some counts are still to come…");
  }

  showOutage(error) {
    this.#announce(`${error.message} What you see may be out of date. Trying again…`);
  }

  /** Back returns to where a link was followed, once the page is long enough again. */
  #restoreScroll() {
    if (!this.#returnTo || this.#main.querySelector(".loading")) return;
    scrollTo(0, this.#returnTo);
    this.#returnTo = null;
  }

  #announce(text) {
    if (this.#banner.textContent !== text) fill(this.#banner, text);
  }

  get #moreIsOpen() {
    return this.#more.ariaExpanded === "true";
  }

  #openMore(open) {
    this.#more.ariaExpanded = String(open);
  }
}

function noteScroll({ target }) {
  if (target.closest("a")) window.history.replaceState({ ...window.history.state, scrolled: scrollY }, "");
}

function themeChoice() {
  const apply = () => {
    document.documentElement.style.colorScheme = THEMES[choice.value];
    localStorage.setItem("ambit-theme", choice.value);
  };
  const choice = h("select", { "aria-label": "Theme", onchange: apply },
    Object.keys(THEMES).map((name) => h("option", { value: name }, capital(name))));
  choice.value = localStorage.getItem("ambit-theme") ?? "auto";
  apply();
  return choice;
}
