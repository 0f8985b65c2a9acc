// Placing a picture's labels so that none covers another.

export const LINE = 15;
const LONGEST = 20;

export const shortened = (text) => ([...text].length > LONGEST ? `${[...text].slice(0, LONGEST - 1).join("")}…` : text);

/**
 * Put each SVG `text` at the first of its `spots(width)` that is free, and hide it if none is.
 * Spots and the `taken` boxes are given by their centres. The texts must be on the page.
 */
export function place(labels, taken, bounds) {
  const linesOf = (text) => (text.children.length ? [...text.children] : [text]);
  const widths = labels.map(({ text }) => Math.max(...linesOf(text).map((line) => line.getComputedTextLength())) + 4);
  const overlap = (a, b) => 2 * Math.abs(a.x - b.x) < a.width + b.width && 2 * Math.abs(a.y - b.y) < a.height + b.height;
  const inside = ({ x, y, width, height }) => Math.min(x, bounds.width - x) >= width / 2 && Math.min(y, bounds.height - y) >= height / 2;
  const boxes = [...taken];
  labels.forEach(({ text, spots }, index) => {
    const [lines, width] = [linesOf(text), widths[index]];
    const options = spots(width).map((spot) => ({ ...spot, width, height: lines.length * LINE }));
    const free = options.find((box) => inside(box) && !boxes.some((other) => overlap(box, other)));
    const { x, y, height } = free ?? options[0];
    text.classList.toggle("unplaced", !free);
    if (free) boxes.push(free);
    lines.forEach((line, row) => {
      line.setAttribute("x", x);
      line.setAttribute("y", y - height / 2 + (row + 0.75) * LINE);
    });
  });
}
