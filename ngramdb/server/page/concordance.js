// The Concordance card: a page of lines that can be sorted, downloaded and opened.

import { call } from "./api.js";
import { card, direction, el, fieldsText, note, number } from "./dom.js";
import { Pages, Panel, downloader } from "./panels.js";

const AROUND = 400; // characters on either side of an opened line
const SORTS = { "": "Position", left: "Left", match: "Match", right: "Right", random: "Random" };
const ONE_TOKEN = "Each part between spaces is a regular expression for one whole token. Punctuation is a token of its own, and so is each Chinese character: write Mr \\. Darcy, or 权 利.";

const partsOf = (line) => line.original ?? [`${line.left} `, line.match, ` ${line.right}`];

/** Return the card's `node`, and functions that show a query's lines and expire them. `change` alters the state. */
export function concordanceCard(change) {
  const lines = new Pages(50, "match", "matches");
  const sorters = Object.entries(SORTS).map(([sort, title]) =>
    el("button.chip", { type: "button", value: sort, onclick: () => change({ sort, skip: 0 }) }, title));
  lines.buttons.before(el("span.chips", { role: "group", "aria-label": "Sort by" }, el("span.note", {}, "Sort by"), sorters));

  function show(query, state) {
    if (!query) return lines.show(note("Search for a word or a pattern."));
    const sort = Object.hasOwn(SORTS, state.sort) ? state.sort : "";
    for (const sorter of sorters) sorter.ariaPressed = sorter.value === sort;
    const whole = { ...query, sort: sort || null };
    const fetch = async (skip, k) => {
      const [found, [{ count }]] = await Promise.all([call("search", { ...whole, skip, k }), call("search", { ...query, count: true })]);
      return Object.assign(found, { total: count });
    };
    lines.load(fetch, (found, skip) => (found.length ? [
      el("div.scroll.lines", {}, found.map((line, place) => drawLine(line, { ...whole, skip: skip + place, k: 1 }))),
      el("div.row.tools", {}, el("span.note", {}, "Choose a line to read around it."), downloader("concordance", "search", whole)),
    ] : [note("No matches."), query.regex && note(ONE_TOKEN)]), state.skip, (skip) => change({ skip }));
  }

  return { node: card("Concordance", lines.node), show, expire: () => lines.expire() };
}

/** Return a line that opens to show more of its document, given the request for that line alone. */
function drawLine(line, request) {
  const [left, match, right] = partsOf(line).map((part) => part.replace(/\s+/g, " "));
  const passage = new Panel();
  // Only a file's own wording has lines. Any other match has the line at which its document starts.
  const place = line.original && line.line > 1 ? `line ${number(line.line)}` : `sentence ${number(line.sentence)}`;
  const wider = line.original ? { around: AROUND } : { width: 100 };
  const ontoggle = (event) => event.target.open && passage.load(call("search", { ...request, ...wider }), ([found]) => {
    if (found?.source !== line.source || found.sentence !== line.sentence) return note("The store has changed. Search again.");
    const [before, middle, after] = partsOf(found);
    return [el("blockquote", { dir: direction(before + middle + after) }, before, el("mark", {}, middle), after), note(el("bdi", {}, line.source), `, document ${number(line.document)}, ${place}`)];
  });
  const name = line.source.split(/[\\/]/).slice(-2).join("/").replace(/^unnamed:.*/, "unnamed");
  const fields = fieldsText(line.fields);
  return el("details", { ontoggle },
    el("summary", {},
      el("span.about.note", { title: line.source }, el("bdi", {}, name), `, ${place}`, fields && [" · ", el("bdi", {}, fields)]),
      // In a script that runs from right to left, the words before a match go on its right.
      el("span.line", { dir: direction(left + match + right) }, el("span.before", {}, el("span", {}, left)), el("mark", {}, match), el("span.after", {}, right))),
    passage.node);
}
