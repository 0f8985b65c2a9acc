// Controls: filters that live in the address, text that is never lost, and actions.

import { fill, h } from "../dom.js";
import { field, problem } from "./basics.js";

const TYPING_MS = 250;
const DRAFTS = `ambit-draft:${location.pathname}:`;

/** A search box for one parameter of the address. A new search also sets those `alongside`. */
export function search(page, key, label, attributes, alongside = {}) {
  let pause;
  const apply = () => {
    clearTimeout(pause);
    if (box.value !== (page.parameters[key] ?? "")) page.set({ ...alongside, [key]: box.value });
  };
  const later = () => {
    clearTimeout(pause);
    pause = setTimeout(apply, TYPING_MS);
  };
  const box = h("input", { type: "search", value: page.parameters[key], oninput: later, onchange: apply, autocapitalize: "off", spellcheck: "false", ...attributes });
  return field(label, box);
}

/** A drop-down for one parameter. `choices` maps values to labels, and the address may name another. */
export function choice(page, key, label, choices) {
  const chosen = page.parameters[key] ?? "";
  const options = Object.entries(Object.hasOwn(choices, chosen) ? choices : { ...choices, [chosen]: chosen });
  return field(label, h("select", { onchange: (event) => page.go({ [key]: event.target.value }) },
    options.map(([value, text]) => h("option", { value, selected: value === chosen }, text))));
}

/** A row of buttons for one parameter. `usual` is chosen unless the address says otherwise. */
export function tabs(page, key, label, choices, usual = Object.keys(choices)[0]) {
  const chosen = page.parameters[key] ?? usual;
  const buttons = Object.entries(choices).map(([value, text]) => {
    const press = () => {
      for (const each of buttons) each.ariaPressed = String(each === button);
      page.go({ [key]: value });
    };
    const button = h("button", { type: "button", "aria-pressed": String(value === chosen), onclick: press }, text);
    return button;
  });
  return h("div.tabs", { role: "group", "aria-label": label }, buttons);
}

/** What has been typed about something, which lasts as long as the tab does. */
export const drafts = {
  of: (about) => JSON.parse(sessionStorage.getItem(DRAFTS + about)) ?? {},
  save(about, changes) {
    try {
      sessionStorage.setItem(DRAFTS + about, JSON.stringify({ ...drafts.of(about), ...changes }));
    } catch {
      // The storage is full, and the text is still in its box.
    }
  },
  forget: (about) => sessionStorage.removeItem(DRAFTS + about),
  all: () => Object.keys(sessionStorage).filter((key) => key.startsWith(DRAFTS)).map((key) => key.slice(DRAFTS.length)),
  forgetAll: () => drafts.all().forEach(drafts.forget),
  /** After an erasure, any draft may quote an erased value. */
  doubtAll: () => drafts.all().forEach((about) => drafts.save(about, { doubted: true })),
};

/** Make a box keep its text in the draft `about` something, through redrawing, leaving and reloading. */
export function drafted(about, name, box) {
  box.value = drafts.of(about)[name] ?? "";
  box.addEventListener("input", () => drafts.save(about, { [name]: box.value }));
  return box;
}

/** A submit handler that runs one at a time, and shows a failure in `notice`. */
export function submitting(notice, act) {
  return async (event) => {
    event.preventDefault();
    const form = event.currentTarget;
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    let unsettled = false;
    try {
      await act(event.submitter);
      fill(notice);
    } catch (error) {
      if (error.status === undefined) reportError(error);
      unsettled = Boolean(error.unsettled);
      fill(notice, problem(error, unsettled && " This may have gone through. Try again: it will not be done twice."));
    }
    form.toggleAttribute("data-unsettled", unsettled);
    form.ariaBusy = null;
  };
}
