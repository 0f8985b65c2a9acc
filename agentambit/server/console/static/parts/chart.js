// Violations over time, as stacked bars.

import { h } from "../dom.js";
import { count, number } from "../words.js";
import { toneOf } from "./basics.js";

export const TYPES = ["contention", "bleed", "access", "spill"];
export const PERIODS = { "24h": "24 hours", "7d": "7 days", "30d": "30 days" };

const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);

export const chartQuery = (page) => ({
  period: page.parameters.period,
  utc_offset_min: -new Date().getTimezoneOffset(),
});

export function chart(bars, { start, hours_per_bar: hours }) {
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
    h("div.bar", { title: labelOf(index) }, TYPES.filter((type) => bar[type]).map((type) => {
      const part = h(`span.${toneOf(type)}`);
      part.style.height = `${(100 * bar[type]) / most}%`;
      return part;
    }));
  const legend = TYPES.map((type) => {
    const total = sum(bars.map((bar) => bar[type] ?? 0));
    return total > 0 && h(`span.key.${toneOf(type)}`, `${number(total)} ${type}`);
  });
  const spoken = totals.flatMap((total, index) => (total ? labelOf(index) : [])).join("; ");
  return h("figure.chart",
    h("figcaption", most ? legend : "No violations in this period", most > 0 && h("span.peak", `peak ${number(most)}`)),
    h("div.bars", { role: "img", "aria-label": `Violations over time. ${spoken || "None."}` }, bars.map(column)),
    h("div.axis", { "aria-hidden": "true" }, h("span", timeOf(0)), h("span", timeOf(bars.length / 2)), h("span", "now")));
}
