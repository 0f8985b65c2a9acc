import { h } from "../dom.js";
import { ago } from "../words.js";
import { meta, name } from "./basics.js";

export const episode = ({ text, agent_id, timestamp, notice }, place) =>
  h("li.episode", h("p", text), meta(name(agent_id), ago(timestamp), place, notice && "contested"));
