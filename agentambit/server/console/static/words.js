// Numbers, times and scopes in words.

import { h } from "./dom.js";

const RELATIVE = new Intl.RelativeTimeFormat("en", { style: "short" });
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const FULL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
let serverAhead = 0;

export const number = (amount) => amount.toLocaleString("en");
export const count = (amount, one, many = `${one}s`) => `${number(amount)} ${amount === 1 ? one : many}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const moment = (at) => FULL.format(new Date(at));

/** A time such as "5 min. ago", which `setServerTime` keeps current. */
export const ago = (at) => h("time.ago", { datetime: at, title: moment(at) }, elapsed(at));

export function setServerTime(now) {
  serverAhead = Date.parse(now) - Date.now();
  for (const time of document.querySelectorAll("time.ago")) {
    const text = elapsed(time.dateTime);
    if (time.textContent !== text) time.textContent = text;
  }
}

function elapsed(at) {
  const seconds = (Date.now() + serverAhead - Date.parse(at)) / 1000;
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  return unit ? RELATIVE.format(-Math.floor(seconds / size), unit) : "just now";
}

/** `project=alpha/agent=warren` as "project alpha · agent warren". */
export function scopeName(scope) {
  const named = (part) => {
    const [by, name] = part.split(/=(.*)/s);
    return name ? `${by} ${name.replaceAll("%2F", "/").replaceAll("%25", "%")}` : `no ${by}`;
  };
  return scope ? scope.split("/").map(named).join(" · ") : "";
}

export const placeOf = ({ namespace, scope }) => [namespace, scopeName(scope)].filter(Boolean).join(" · ");

export function duration(seconds) {
  const [unit, size] = UNITS.find(([, size]) => seconds % size === 0) ?? ["second", 1];
  return count(seconds / size, unit);
}
