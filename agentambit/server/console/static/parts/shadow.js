// The warning above every view while an app runs in shadow.

import { fill, h } from "../dom.js";

const MOST_NAMED = 5;

export class ShadowBanner {
  element = h("div.in-shadow", { role: "note" });

  show(namespaces) {
    const more = namespaces.length - MOST_NAMED;
    const names = namespaces.slice(0, MOST_NAMED).join(", ") + (more > 0 ? ` and ${more} more` : "");
    const text = names && `Shadow mode in ${names}: nothing is enforced there. You see what Ambit would have done, and resolving a dispute does not change the app’s store.`;
    if (this.element.textContent !== text) fill(this.element, text);
  }
}
