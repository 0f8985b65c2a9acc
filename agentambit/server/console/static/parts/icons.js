import { svg } from "../dom.js";

const PATHS = {
  briefing: "M3 18h18M7 18a5 5 0 0 1 10 0M12 6v3M5 10l2 2M19 10l-2 2",
  disputes: "M12 21v-7M12 14 5 6M12 14l7-8M5 10V6h4M19 10V6h-4",
  approvals: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18M8 12.5l3 3 5-6.5",
  violations: "M12 4 3 19.5h18zM12 10v4M12 16.8v.1",
  namespaces: "M12 4 3 9l9 5 9-5zM3 14.5l9 5 9-5",
  audit: "M9 6h11M9 12h11M9 18h11M4.5 6h.1M4.5 12h.1M4.5 18h.1",
  rooms: "M4 5h16v11H11l-4 4v-4H4z",
  graph: "M6 4a2.5 2.5 0 1 0 .01 0M18 7a2.5 2.5 0 1 0 .01 0M10 16a2.5 2.5 0 1 0 .01 0M8.5 7l7 2M7 9l2.2 7M16.3 11.5l-4.6 5",
  more: "M4 7h16M4 12h16M4 17h16",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));
