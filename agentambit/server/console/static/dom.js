// Building the page. A string always becomes a text node, never markup.

export const h = (tag, ...rest) => build((name) => document.createElement(name), tag, rest);
export const svg = (tag, ...rest) =>
  build((name) => document.createElementNS("http://www.w3.org/2000/svg", name), tag, rest);

/** `h("p.note", {title: "…", onclick}, "text", child)`. The attributes may be left out. */
function build(create, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  element.classList.add(...classes);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? "" : value);
  }
  return fill(element, rest);
}

/** Replace the children. Lists are flattened, and anything falsy is left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

const drawnFrom = new WeakMap();

/**
 * Make a list show these items, redrawing only those that changed, so that focus and text
 * selection survive. An element with `data-held="draft"` is being worked in, and stays as it is.
 * One with `data-held="outcome"` outlasts its item, unless that item comes back changed.
 */
export function reconcile(list, items, keyOf, draw) {
  const stale = new Map([...list.children].map((child) => [drawnFrom.get(child).key, child]));
  const wanted = items.map((item) => {
    const [key, json] = [keyOf(item), JSON.stringify(item)];
    const old = stale.get(key);
    if (old && (old.dataset.held === "draft" || drawnFrom.get(old).json === json)) {
      stale.delete(key);
      return old;
    }
    old?.remove();
    const fresh = draw(item);
    drawnFrom.set(fresh, { key, json });
    return fresh;
  });
  for (const child of stale.values()) if (!("held" in child.dataset)) child.remove();
  // Only new elements are placed: moving an old one would take the focus from it.
  wanted.reduceRight((next, child) => {
    if (child.parentNode !== list) list.insertBefore(child, next);
    return child;
  }, null);
}
