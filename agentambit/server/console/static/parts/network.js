// Entities and relations as a picture.

import { svg } from "../dom.js";
import { LINE, place, shortened } from "./labels.js";

const ROUNDS = 300;
const MARGIN = { x: 64, y: 44 };
const MOST_TYPES = 3;

/** Returns the picture, and a function that highlights one entity with its relations. */
export function network({ entities, relations }, { width, height }, choose) {
  const nodes = new Map(entities.map((entity, index) => [entity.name, { entity, index, ...onSpiral(index) }]));
  const edges = joined(relations, nodes);
  settle([...nodes.values()], edges);
  stretch([...nodes.values()], "x", width);
  stretch([...nodes.values()], "y", height);

  const greatest = Math.max(...entities.map((entity) => entity.importance)) || 1;
  const communities = [...new Set(entities.map((entity) => entity.community))].filter((each) => each !== null);
  for (const node of nodes.values()) {
    node.radius = 7 + 9 * Math.sqrt(node.entity.importance / greatest);
    node.element = drawNode(node, communities, choose);
  }
  for (const edge of edges) edge.element = drawEdge(edge);

  const arrow = svg("marker", { id: "arrow", viewBox: "0 0 8 8", refX: 7, refY: 4, markerWidth: 6, markerHeight: 6, orient: "auto-start-reverse" },
    svg("path", { d: "M0 0 8 4 0 8z" }));
  const element = svg("svg.network", { viewBox: `0 0 ${width} ${height}`, role: "group", "aria-label": "Graph" },
    arrow, [...edges, ...nodes.values()].map((each) => each.element), edges.map((edge) => edge.label));

  function highlight(name) {
    const chosen = nodes.get(name);
    for (const node of nodes.values()) node.element.ariaPressed = String(node === chosen);
    const near = edges.filter(({ from, to }) => from === chosen || to === chosen);
    for (const edge of edges) {
      edge.element.classList.toggle("near", near.includes(edge));
      edge.label.classList.add("unplaced");
    }
    const byRank = [...nodes.values()].sort((a, b) => (b === chosen) - (a === chosen));
    const discs = byRank.map(({ x, y, radius }) => ({ x, y, width: 2 * radius + 6, height: 2 * radius + 6 }));
    place([...byRank.map((node) => besideNode(node, edges)), ...near.sort((a, b) => b.types.length - a.types.length).map(alongEdge)], discs, { width, height });
  }
  return { element, highlight };
}

/** One edge for each pair of entities, with all of their relations' types. */
function joined(relations, nodes) {
  const edges = new Map();
  for (const { source, type, target } of relations) {
    const [from, to] = [nodes.get(source), nodes.get(target)];
    if (!from || !to || from === to) continue;
    const pair = [from.index, to.index].sort().join();
    const edge = edges.get(pair) ?? edges.set(pair, { from, to, types: [] }).get(pair);
    edge.types.push(type);
    edge.mutual ||= edge.from !== from;
  }
  return [...edges.values()];
}

function drawNode(node, communities, choose) {
  const { entity: { name, community, disputes }, x, y, radius } = node;
  const onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    choose(name);
  };
  node.label = svg("text", shortened(name));
  const element = svg("g.node.plain", { role: "button", tabindex: 0, "aria-label": name, onclick: () => choose(name), onkeydown },
    svg("title", name), svg(`circle.ring${Object.keys(disputes).length ? ".contested" : ""}`, { cx: x, cy: y, r: radius + 5 }),
    svg("circle", { cx: x, cy: y, r: radius }), node.label);
  // The hues are shared out among the communities on screen, and neighbouring hues differ in lightness.
  const rank = communities.indexOf(community);
  const colour = `oklch(${[0.6, 0.75, 0.5][communities.length > 6 ? rank % 3 : 0]} 0.13 ${185 + (360 * rank) / communities.length})`;
  if (rank >= 0) element.style.setProperty("--tone", colour);
  return element;
}

function drawEdge(edge) {
  const { from, to, types, mutual } = edge;
  const length = Math.hypot(to.x - from.x, to.y - from.y) || 1;
  const [start, end] = [between(edge, (from.radius + 6) / length), between(edge, 1 - (to.radius + 6) / length)];
  const lines = types.length > MOST_TYPES ? [...types.slice(0, MOST_TYPES - 1), `and ${types.length - MOST_TYPES + 1} more`] : types;
  edge.label = svg("text.relation", { "aria-hidden": "true" }, lines.map((line) => svg("tspan", shortened(line))));
  return svg("g.edge", { "aria-hidden": "true" },
    svg("line", { x1: start.x, y1: start.y, x2: end.x, y2: end.y, "marker-end": "url(#arrow)", "marker-start": mutual && "url(#arrow)" }));
}

const between = ({ from, to }, share) => ({ x: from.x + (to.x - from.x) * share, y: from.y + (to.y - from.y) * share });

/** The spots on an edge, and then those just above and below it. */
function alongEdge(edge) {
  const on = [0.5, 0.6, 0.4, 0.7, 0.3].map((share) => between(edge, share));
  const aside = (edge.label.children.length * LINE) / 2;
  return { text: edge.label, spots: () => [0, -aside, aside].flatMap((dy) => on.map(({ x, y }) => ({ x, y: y + dy }))) };
}

/** The spots around a node, with those that would cover one of its edges last. */
function besideNode(node, edges) {
  const { label, x, y, radius } = node;
  const others = edges.flatMap(({ from, to }) => (from === node ? [to] : to === node ? [from] : []));
  const spots = (width) => {
    const [dx, dy] = [radius + 7 + width / 2, radius + 6 + LINE / 2];
    const covered = ([a, b]) => others.filter((other) => {
      const share = b ? b / (other.y - y) : a / (other.x - x);
      return share > 0 && (b ? Math.abs(share * (other.x - x) - a) < width / 2 : Math.abs(share * (other.y - y)) < 2 * LINE);
    }).length;
    return [[0, dy], [0, -dy], [dx, 0], [-dx, 0], [dx / 2, dy], [-dx / 2, dy], [dx / 2, -dy], [-dx / 2, -dy]]
      .sort((a, b) => covered(a) - covered(b)).map(([a, b]) => ({ x: x + a, y: y + b }));
  };
  return { text: label, spots };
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
