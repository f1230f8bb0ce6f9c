// The Store view: models, a rank-frequency plot, sources, and a form that adds text.

import { call, canWrite } from "./api.js";
import { Panel, card, chip, el, field, figures, form, note, number, select, table } from "./dom.js";
import { chosenModel, isFile, save } from "./state.js";

const SOURCES_SHOWN = 100;
const SOURCES = `SELECT name, model, sentences, words, count(*) OVER () AS total FROM sources
  WHERE instr(lower(name), lower(?)) ORDER BY model, name LIMIT ${SOURCES_SHOWN}`;
// Words with the same count share a stretch of ranks, so a few hundred rows describe them all.
const RANKS = `SELECT count, count(*) AS words FROM ngrams_1
  WHERE model = ? AND w1 NOT IN ('<s>', '</s>') AND count > 0 GROUP BY count ORDER BY count DESC`;
const SIZE = "SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size";

/** Return the view's elements, given the store's description and the state in the URL. */
export function storeView(info, state) {
  if (isFile(info)) return card("Model", drawModels(info));
  const [models, plot, sources, editor, outcome] = Array.from({ length: 5 }, () => new Panel());
  const filter = el("input", { type: "search", value: state.source, oninput: listSources });
  const writable = canWrite();

  /** Load the store's totals, models, plot and sources again. */
  function refresh() {
    models.load(Promise.all([call("info"), call("sql", { query: SIZE })]), ([[latest], [{ bytes }]]) => {
      info = latest;
      drawPlot();
      const sum = (key) => info.models.reduce((total, model) => total + model[key], 0);
      return [
        figures({ Documents: sum("documents"), Tokens: sum("tokens"), Order: info.order, Megabytes: Math.round(bytes / 1e5) / 10 }),
        info.models.length ? drawModels(info) : note("The store has no text yet."),
      ];
    });
    listSources();
  }

  /** Show the rank-frequency plot of the chosen model, with a list to choose another. */
  function drawPlot() {
    const counted = info.models.filter((model) => model.tokens);
    if (!counted.length) return plot.show(note("There are no counts to plot."));
    const { name } = chosenModel({ models: counted }, state.model);
    const chooser = select(counted.map((model) => model.name), name, (event) => {
      state.model = event.target.value;
      save("store", state);
      load(state.model);
    });
    const curve = new Panel();
    const load = (model) => curve.load(call("sql", { query: RANKS, parameters: [model] }), rankPlot);
    load(name);
    plot.show(counted.length > 1 && field("Model", chooser), curve.node);
  }

  /** Show the sources whose names contain the filter's text. */
  function listSources() {
    state.source = filter.value;
    if (filter.isConnected) save("store", state);
    sources.load(Promise.all([call("sql", { query: SOURCES, parameters: [filter.value] }), writable]), ([found, writes]) => {
      if (!found.length) return note("No sources.");
      const remover = ({ name, model }) => chip(() => {
        if (confirm(`Remove ${name} from ${model}?`)) write("remove", { names: [name], model }, () => `Removed ${name}.`);
      }, "Remove");
      const rows = found.map((each) => [each.name, each.model, each.sentences, each.words, ...(writes ? [remover(each)] : [])]);
      return [
        found[0].total > found.length && note(`The first ${found.length} of ${number(found[0].total)}.`),
        table(["Name", "Model", "Sentences", "Words", ...(writes ? [""] : [])], rows),
      ];
    });
  }

  /** Call a route that changes the store, show the message `done(changes)`, and refresh. */
  const write = (route, body, done) => outcome.load(call(route, body).finally(refresh), ([changes]) =>
    el("p", { role: "status" }, done(changes)));

  /** Return the form that adds typed text to a model. */
  function addForm() {
    const text = el("textarea", { rows: 3, required: "" });
    const [name, model] = [el("input"), el("input", { value: chosenModel(info)?.name ?? "default" })];
    const button = el("button.primary", {}, "Add");
    const add = async () => {
      button.disabled = true;
      await write("add", { texts: [text.value], name: name.value || null, model: model.value || null }, (changes) => {
        text.value = name.value = "";
        return `Added ${number(changes.words)} words.`;
      });
      button.disabled = false;
    };
    return form(add, field("Text, a sentence a line", text),
      el("div.row", {}, field("Source name (optional)", name, "label.grow"), field("Into model", model), button));
  }

  editor.load(writable, (writes) => writes ? addForm() : note("This server only reads. Start it with --write to add and remove text."));
  refresh();
  return [
    el("div.columns", {}, card("Models", models.node), card("Rank and frequency", plot.node)),
    card("Add text", editor.node, outcome.node),
    card("Sources", el("div.row", {}, field("Filter by name", filter, "label.grow")), sources.node),
  ];
}

/** Return a table of the models and their sizes. */
function drawModels(info) {
  const rows = info.models.map((model) => [
    model.name + (model.imported ? " (imported)" : ""),
    model.documents, model.tokens, model.vocab_size, model.ngrams.reduce((a, b) => a + b, 0),
  ]);
  return table(["Name", "Documents", "Tokens", "Vocabulary", "N-grams"], rows);
}

/**
 * Return a plot of words' counts against their ranks, from rows of {count, words}.
 * Both axes are logarithmic, so Zipf's law is a straight line.
 */
function rankPlot(groups) {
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
