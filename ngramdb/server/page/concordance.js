// The Concordance card: a page of lines that can be sorted, downloaded and opened.

import { call } from "./api.js";
import { Pager, Panel, button, card, el, fieldsText, note, number } from "./dom.js";
import { download } from "./download.js";

const LINES = 50;
const WIDTH = 12; // tokens on either side
const AROUND = 400; // characters on either side of an opened line
const DOWNLOAD_ROWS = 5000; // in one request
const SORTS = { "": "Position", left: "Left", match: "Match", right: "Right", random: "Random" };

const partsOf = (line) => line.original ?? [`${line.left} `, line.match, ` ${line.right}`];

/** Return the card's `node`, and a function that shows a query's lines. `change` alters the state. */
export function concordanceCard(change) {
  const [lines, saving] = [new Panel(), new Panel()];
  const pager = new Pager(LINES, (skip) => change({ skip: Math.max(skip, 0) }));
  const sorters = Object.entries(SORTS).map(([sort, title]) =>
    el("button.chip", { type: "button", value: sort, onclick: () => change({ sort, skip: 0 }) }, title));
  let request;
  const save = button(() => saving.load(downloadAll(request, saving), () => null), "Download CSV");
  const tools = el("div.row.tools", {},
    el("span.chips", { role: "group", "aria-label": "Sort by" }, el("span.note", {}, "Sort by"), sorters), pager.node, save);

  function show(query, { sort = "", skip = 0 }) {
    tools.hidden = !query;
    saving.show();
    if (!query) return lines.show(note("Search for a word or a pattern."));
    for (const sorter of sorters) sorter.ariaPressed = sorter.value === sort;
    const own = (request = { ...query, sort: sort || null, width: WIDTH });
    const first = Number(skip) || 0;
    const both = Promise.all([call("search", { ...own, skip: first, k: LINES }), call("search", { ...query, count: true })]);
    lines.load(both.then(([found, [{ count }]]) => Object.assign(found, { count })), (found) => {
      tools.hidden = !found.count;
      if (!found.count) return note("No matches.");
      return [
        note(pager.set(first, found.count, "match", "matches"), " Choose a line to read around it."),
        el("div.scroll.lines", {}, found.map((line, place) => drawLine(line, { ...own, skip: first + place, k: 1 }))),
      ];
    });
  }

  return { node: card("Concordance", tools, saving.node, lines.node), show };
}

/** Return a line that opens to show more of its document, given the request for that line alone. */
function drawLine(line, request) {
  const [left, match, right] = partsOf(line).map((part) => part.replace(/\s+/g, " "));
  const passage = new Panel();
  const wider = line.original ? { around: AROUND } : { around: 0, width: 100 };
  const ontoggle = (event) => event.target.open && passage.load(call("search", { ...request, ...wider }), ([found]) => {
    if (found?.source !== line.source || found.sentence !== line.sentence) return note("The store has changed. Search again.");
    const [before, middle, after] = partsOf(found);
    const place = line.line ? `document ${number(line.document)}, line ${number(line.line)}` : `sentence ${number(line.sentence)}`;
    return [el("blockquote", { dir: "auto" }, before, el("mark", {}, middle), after), note(el("bdi", {}, line.source), `, ${place}`)];
  });
  const name = line.source.split(/[\\/]/).slice(-2).join("/").replace(/^unnamed:.*/, "unnamed");
  return el("details", { ontoggle },
    el("summary", {},
      el("span.about.note", {}, el("bdi", {}, name), `:${line.line ?? line.sentence} `, el("bdi", {}, fieldsText(line.fields))),
      // In a script that runs from right to left, the words before a match go on its right.
      el("span.line", { dir: "auto" }, el("span.before", {}, el("span", {}, left)), el("mark", {}, match), el("span.after", {}, right))),
    passage.node);
}

/** Fetch every line of a request, as many at a time as the server allows, and save them. */
async function downloadAll(request, panel) {
  const lines = [];
  for (let k = DOWNLOAD_ROWS, isDone = false; !isDone;) {
    try {
      const more = await call("search", { ...request, skip: lines.length, k });
      lines.push(...more);
      isDone = more.length < k;
      panel.node.replaceChildren(note(`Fetched ${number(lines.length)} lines…`));
    } catch (error) {
      if (error.status !== 413 || k === 1) throw error;
      k = Math.ceil(k / 2);
    }
  }
  const own = ["model", "source", "sentence", "left", "match", "right", "document", "line"];
  const header = [...own, "original_left", "original_match", "original_right"];
  const fields = [...new Set(lines.flatMap((line) => Object.keys(line.fields ?? {})))];
  download("concordance", [
    [...header, ...fields.map((name) => (header.includes(name) ? `kept_${name}` : name))],
    ...lines.map((line) => [...own.map((key) => line[key]), ...(line.original ?? [null, null, null]), ...fields.map((name) => line.fields?.[name])]),
  ]);
}
