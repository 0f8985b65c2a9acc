// Entities and relations as a picture.

import { svg } from "../dom.js";

const TONES = ["green", "blue", "violet", "amber", "red"];
const ROUNDS = 300;
const MARGIN = { x: 64, y: 44 };
const LONGEST_LABEL = 20;

/** Returns the picture, and a function that highlights one entity with its relations. */
export function network({ entities, relations }, { width, height }, choose) {
  const nodes = new Map(entities.map((entity, index) => [entity.name, { entity, edgesBelow: 0, ...onSpiral(index) }]));
  const edges = relations
    .map(({ source, type, target }) => ({ type, from: nodes.get(source), to: nodes.get(target) }))
    .filter(({ from, to }) => from && to && from !== to);
  settle([...nodes.values()], edges);
  stretch([...nodes.values()], "x", width);
  stretch([...nodes.values()], "y", height);

  for (const { from, to } of edges) {
    const slope = (to.y - from.y) / (Math.hypot(to.x - from.x, to.y - from.y) || 1);
    from.edgesBelow += slope;
    to.edgesBelow -= slope;
  }
  const greatest = Math.max(...entities.map((entity) => entity.importance)) || 1;
  for (const node of nodes.values()) {
    node.radius = 7 + 9 * Math.sqrt(node.entity.importance / greatest);
    node.element = drawNode(node, choose);
  }
  for (const edge of edges) edge.element = drawEdge(edge);

  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto" },
    svg("path", { d: "M0 0 8 4 0 8z" }));
  const element = svg("svg.network", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Graph" },
    arrow, [...edges, ...nodes.values()].map((each) => each.element));

  function highlight(name) {
    const chosen = nodes.get(name);
    for (const node of nodes.values()) node.element.ariaPressed = String(node === chosen);
    for (const edge of edges) edge.element.classList.toggle("near", edge.from === chosen || edge.to === chosen);
  }
  return { element, highlight };
}

function drawNode({ entity, x, y, radius, edgesBelow }, choose) {
  const { name, community, disputes } = entity;
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    choose(name);
  };
  const attributes = { transform: `translate(${x} ${y})`, role: "button", tabindex: 0, "aria-label": name };
  return svg(`g.node.${TONES[(community ?? 0) % TONES.length]}`, { ...attributes, onclick: () => choose(name), onkeydown },
    svg(`circle.ring${Object.keys(disputes).length ? ".contested" : ""}`, { r: radius + 5 }), svg("circle", { r: radius }),
    svg("text", { y: edgesBelow > 0 ? -radius - 10 : radius + 19 }, name.length > LONGEST_LABEL ? `${name.slice(0, LONGEST_LABEL - 1)}…` : name));
}

function drawEdge({ type, from, to }) {
  const share = 1 - (to.radius + 6) / (Math.hypot(to.x - from.x, to.y - from.y) || 1);
  const along = (axis, part) => from[axis] + (to[axis] - from[axis]) * part;
  return svg("g.edge", { "aria-hidden": "true" },
    svg("line", { x1: from.x, y1: from.y, x2: along("x", share), y2: along("y", share), "marker-end": "url(#arrow)" }),
    svg("text", { x: along("x", 0.5), y: along("y", 0.5) + 4 }, type.slice(0, LONGEST_LABEL)));
}

/** A start with no randomness, so that the same graph always looks the same. */
const onSpiral = (index) => ({ x: Math.sqrt(index) * Math.cos(index * 2.4), y: Math.sqrt(index) * Math.sin(index * 2.4) });

/** All nodes push each other apart, edges and the centre pull, and the steps shrink. */
function settle(nodes, edges) {
  const pull = (node, other, strength) => {
    const [dx, dy] = [other.x - node.x, other.y - node.y];
    const force = strength(Math.hypot(dx, dy) + 0.01);
    node.dx += dx * force;
    node.dy += dy * force;
  };
  for (let round = ROUNDS; round > 0; round--) {
    for (const node of nodes) {
      [node.dx, node.dy] = [-0.5 * node.x, -0.5 * node.y];
      for (const other of nodes) pull(node, other, (distance) => -1 / distance ** 2 - 1 / distance ** 4);
    }
    for (const { from, to } of edges) {
      pull(from, to, (distance) => distance / 3);
      pull(to, from, (distance) => distance / 3);
    }
    for (const node of nodes) {
      const step = Math.min(0.2, round / ROUNDS / (Math.hypot(node.dx, node.dy) || 1));
      node.x += node.dx * step;
      node.y += node.dy * step;
    }
  }
}

function stretch(nodes, axis, size) {
  const places = nodes.map((node) => node[axis]);
  const [low, high] = [Math.min(...places), Math.max(...places)];
  const scale = Math.min(160, (size - 2 * MARGIN[axis]) / (high - low || 1));
  for (const node of nodes) node[axis] = size / 2 + (node[axis] - (low + high) / 2) * scale;
}
