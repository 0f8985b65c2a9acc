// What `block` would have done in a namespace, and what `ambit suggest` proposes for it.

import { fill, h } from "../dom.js";
import { ago, count, number } from "../words.js";
import { badge, meta } from "./basics.js";
import { panel } from "./panel.js";

const EFFECTS = {
  refused: ["newly refused", "red"], held: ["newly held", "blue"], reported: ["newly reported", "amber"],
  quiet: ["would go quiet", "green"], other: ["quiet, with another outcome", "plain"], unknown: ["unknown", "plain"],
};
const MOST_NAMES = 5;

export function rollout(page) {
  function section(title, route, nothing) {
    async function load(get, query) {
      for (;;) {
        const answer = await get(route, query);
        if (answer.caught_up) return answer;
        const loading = element.querySelector(".loading");
        if (loading) fill(loading, `Reading the audit: ${count(answer.read, "event")} so far…`);
      }
    }
    const draw = (answer) => (answer.trials.length ? answer.trials.map((each) => trial(each, answer.at)) : h("p.all-clear", nothing(answer)));
    const element = panel(page, { load, query: () => ({ name: page.parameters.name }), topics: ["policy"], draw });
    return h("section", { "aria-label": title }, h("h2.section", title), element);
  }
  return [
    section("What block would have done in the last 7 days", "console/plan", () => "This namespace blocks already."),
    section("Suggestions", "console/suggestions", ({ too_little }) => (too_little ? `Too little traffic: it had ${too_little} that a suggestion needs.` : "Nothing to suggest.")),
    h("p.muted", "Each operation is judged against history as it happened, and no agent reacts or tries again. Nothing here changes the policy."),
  ];
}

const trial = ({ title, settings, evidence, groups }, at) =>
  h("article.card",
    h("header.card-title", title && h("h2.path", title), settings.map((each) => h("code", each)), meta(["worked out ", ago(at)])),
    evidence.length > 0 && h("ul.muted", evidence.map((line) => h("li", line))),
    groups.length ? groups.map(group) : h("p", "Nothing would have changed."));

function group({ effect, count: total, keys, agents, reasons }) {
  const [words, tone] = EFFECTS[effect];
  const commonest = (counts) => Object.entries(counts).sort(([, a], [, b]) => b - a)
    .map(([each, times], index) => (index < MOST_NAMES ? `${each} (${number(times)})` : "…")).slice(0, MOST_NAMES + 1).join(", ");
  return [
    h("p", badge(`${number(total)} ${words}`, tone)),
    h("dl.facts", Object.entries({ Keys: keys, Agents: agents, Why: reasons }).map(([term, counts]) => commonest(counts) && [h("dt", term), h("dd", commonest(counts))])),
  ];
}
