// Violations over time, as stacked bars.

import { h } from "../dom.js";
import { href } from "../page.js";
import { count, number } from "../words.js";
import { toneOf } from "./basics.js";

export const TYPES = ["contention", "bleed", "access", "spill"];
export const PERIODS = { "24h": "24 hours", "7d": "7 days", "30d": "30 days" };
/** Broken rules that have only an audit event, with the outcomes that find them there. */
export const UNRECORDED = {
  logged: { words: "only logged", filters: { outcome: "logged" } },
  repeated: { words: "repeated", filters: { op: "read", outcome: "emitted,blocked,observed" } },
};
export const TOPICS = ["violations", "disputes", "activity", "policy", "index", "minute"];
const KINDS = [...TYPES, ...Object.keys(UNRECORDED)];
const QUIET = { "in this period": "In use, with no violations", earlier: "Not used in this period", never: "Not used yet" };

const shade = (type) => (type === "logged" ? "faint" : toneOf(type));
const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);

export const periodOf = (page) => page.parameters.period ?? "7d";

export const chartQuery = (page) => ({
  name: page.parameters.name,
  period: periodOf(page),
  utc_offset_min: -new Date().getTimezoneOffset(),
});

export function chart({ name, bars, used }, { start, hours_per_bar: hours, counted }, since) {
  if (!counted) return h("figure.chart", h("figcaption", "Still counting…"), h("div.bars", h("div.bar")));
  const totals = bars.map((bar) => sum(Object.values(bar)));
  const most = Math.max(...totals);
  const format = new Intl.DateTimeFormat(undefined, {
    1: { hour: "numeric", minute: "2-digit" },
    6: { weekday: "short", hour: "numeric" },
    24: { month: "short", day: "numeric" },
  }[hours]);
  const timeOf = (index) => format.format(Date.parse(start) + index * hours * 3_600_000);
  const labelOf = (index) => `${timeOf(index)}: ${count(totals[index], "violation")}`;

  const column = (bar, index) =>
    h("div.bar", { title: labelOf(index) }, KINDS.filter((type) => bar[type]).map((type) => {
      const part = h(`span.${shade(type)}`);
      part.style.height = `${(100 * bar[type]) / most}%`;
      return part;
    }));
  const legend = KINDS.map((type) => {
    const total = sum(bars.map((bar) => bar[type] ?? 0));
    const other = UNRECORDED[type];
    const target = href(other ? "audit" : "violations", { namespace: name, since, ...(other?.filters ?? { type }) });
    return total > 0 && h(`a.key.${shade(type)}`, { href: target }, `${number(total)} ${other?.words ?? type}`);
  });
  const spoken = totals.flatMap((total, index) => (total ? labelOf(index) : [])).join("; ");
  return h("figure.chart",
    h("figcaption", most ? legend : QUIET[used], most > 0 && h("span.peak", `peak ${number(most)}`)),
    h("div.bars", { role: "img", "aria-label": `Violations over time. ${spoken || "None."}` }, bars.map(column)),
    h("div.axis", { "aria-hidden": "true" }, h("span", timeOf(0)), h("span", timeOf(bars.length / 2)), h("span", "now")));
}
