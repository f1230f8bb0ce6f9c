// The Search view: concordance lines, commonest matches, collocates and keywords.

import { call } from "./api.js";
import { Panel, card, el, field, form, note, number, select, table } from "./dom.js";
import { link, save } from "./state.js";

const LINES = 50;
const ROWS = 12;

/** Return the view's elements, given the store's description and the state in the URL. */
export function searchView(info, state) {
  const [lines, commonest, collocates, keywords] = Array.from({ length: 4 }, () => new Panel());
  const pattern = el("input", { type: "search", value: state.q, placeholder: "as * as" });
  const names = info.models.filter((each) => !each.imported).map((each) => each.name);
  const models = select([["", "All"], ...names], state.model, update);
  const searchFor = (ngram) => el("a", { href: link("search", { ...state, q: ngram.replaceAll("*", "\\*") }) }, ngram);
  const listed = (columns, keys, none) => (found) => found.length
    ? table(columns, found.map((row) => [searchFor(row.ngram), ...keys.map((key) => row[key])]))
    : note(none);

  /** Save the form's values in the URL, and load every panel for them. */
  function update() {
    Object.assign(state, { q: pattern.value.trim(), model: models.value });
    save("search", state);
    const model = state.model || null;
    if (names.length < 2) keywords.show(note("Keywords need at least two models with text to compare."));
    else if (!model) keywords.show(note("Choose a model to see what is typical of it."));
    else {
      keywords.load(call("keywords", { model, k: ROWS }),
        listed(["Word", "Here", "Elsewhere"], ["count", "other_count"], "No word is more common in this model than in the others."));
    }
    if (!state.q) {
      for (const panel of [lines, commonest, collocates]) panel.show(note("Search for a word or a pattern."));
      return;
    }
    const query = { pattern: state.q, model };
    lines.load(Promise.all([call("search", { ...query, k: LINES, width: 12 }), call("search", { ...query, count: true })]), drawLines);
    commonest.load(call("search", { ...query, top: true, k: ROWS }), listed(["Match", "Count"], ["count"], "No matches."));
    if (/[\s*]/.test(state.q)) collocates.show(note("Search for a single word to see the words that occur near it."));
    else {
      collocates.load(call("collocations", { word: state.q, model, k: ROWS }),
        listed(["Word", "Count", "logDice"], ["count", "score"], "No word occurs near this one at least five times."));
    }
  }

  update();
  return [
    el("section.card", {},
      form(update, el("div.row", {},
        field("Pattern", pattern, "label.grow"), field("Model", models), el("button.primary", {}, "Search"))),
      note("* matches any one token, and win* matches any token that starts with “win”. <s> and </s> match the start and end of a sentence.")),
    card("Concordance", lines.node),
    el("div.three", {},
      card("Commonest matches", commonest.node), card("Collocates", collocates.node), card("Keywords", keywords.node)),
  ];
}

/** Return the concordance lines, under a note of how many matches there are in all. */
function drawLines([found, [{ count }]]) {
  if (!count) return note("No matches.");
  const place = (line) => `${line.source.split(/[\\/]/).slice(-2).join("/")}:${line.sentence}`;
  return [
    note(count > found.length ? `The first ${found.length} of ${number(count)} matches.` : `${count} match${count > 1 ? "es" : ""}.`),
    el("div.scroll", { tabindex: 0 }, el("div.lines", {}, found.map((line) => [
      el("span.note", { title: `${line.source}, sentence ${line.sentence}` }, place(line)),
      el("span.left", {}, line.left), el("mark", {}, line.match), el("span.right", {}, line.right),
    ]))),
  ];
}
