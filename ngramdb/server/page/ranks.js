// The plot of words' counts against their ranks.

import { el, note } from "./dom.js";

/**
 * Return a plot of words' counts against their ranks, from rows of {count, words}.
 * Both axes are logarithmic, so Zipf's law is a straight line.
 */
export function rankPlot(groups) {
  if (!groups.length) return note("There are no counts to plot.");
  let rank = 0;
  const points = groups.flatMap(({ count, words }) => [[rank + 1, count], [(rank += words), count]]);
  const [across, up] = [rank, groups[0].count].map((most) => Math.max(Math.ceil(Math.log10(most)), 1));
  const x = (value) => 46 + (270 * Math.log10(value)) / across;
  const y = (value) => 196 - (186 * Math.log10(value)) / up;
  const decades = (last) => Array.from({ length: last + 1 }, (_, power) => 10 ** power);
  const short = (value) => value.toLocaleString("en", { notation: "compact" });
  const middle = { "text-anchor": "middle" };
  return el("svg.plot", { viewBox: "0 0 336 236", role: "img", "aria-label": "Each word’s count against its rank" },
    decades(across).map((at) => [
      el("line", { x1: x(at), x2: x(at), y1: 10, y2: 196 }), el("text", { x: x(at), y: 212, ...middle }, short(at)),
    ]),
    decades(up).map((at) => [
      el("line", { x1: 46, x2: 316, y1: y(at), y2: y(at) }), el("text", { x: 41, y: y(at) + 4, "text-anchor": "end" }, short(at)),
    ]),
    el("text", { x: 181, y: 230, ...middle }, "rank"),
    el("text", { transform: "translate(10 103) rotate(-90)", ...middle }, "count"),
    el("polyline", { points: points.map(([at, count]) => `${x(at)},${y(count)}`).join(" ") }));
}
