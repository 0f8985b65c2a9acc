// A namespace's options in words.

import { h } from "../dom.js";
import { count, duration } from "../words.js";

export function policy({ rule, divided_by }) {
  const isolated = rule.policy === "isolated";
  const window = rule.contention_window_sec;
  const rows = {
    Kind: rule.kind !== "memory" && rule.kind,
    "Models’ tools": rule.kind === "memory" ? !rule.model_tools && "closed" : rule.kind !== "store" && rule.model_tools && "open",
    Agents: rule.agents ? rule.agents.join(", ") || "none" : "anyone",
    "One copy per": isolated && divided_by.join(", "),
    "On contention": `${rule.on_contention}, ${window ? `within ${duration(window)}` : "with no window"}`,
    "On bleed": isolated && rule.on_bleed,
    "On spill": rule.on_spill,
    Writers: [rule.require_read && "must read first", rule.trust_informed_writes && "trusted after reading"]
      .filter(Boolean).join(", "),
    Edits: rule.merge && "merged",
    Compares: rule.compare === "meaning" && "meaning",
    "Disputed values": rule.on_contested_read === "block" && "withheld",
    "Default project": rule.default_project,
    "Default user": rule.default_user,
    "Kept for": rule.retention_days && `${count(rule.retention_days, "day")}, then ${rule.on_expire}d`,
    History: rule.keep_versions && `the last ${count(rule.keep_versions, "version")}`,
    "For some keys": rule.keys.length > 0 && rule.keys.map(keyRule),
  };
  return h("dl.facts", Object.entries(rows).map(([term, text]) => text && [h("dt", term), h("dd", text)]));
}

const keyRule = ({ pattern, ...options }) =>
  h("p", h("code", pattern), " ", Object.entries(options).map(([option, set]) => `${option}: ${set}`).join(", "));
