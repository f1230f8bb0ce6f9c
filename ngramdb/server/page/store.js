// The Store view: models, a rank-frequency plot, sources, documents and the log.

import { call, canWrite } from "./api.js";
import { addForm, removal } from "./changes.js";
import { Pager, Panel, button, card, chip, el, field, fieldsText, figures, form, note, select, table } from "./dom.js";
import { Filter, columnsOf, conditions, where } from "./filter.js";
import { rankPlot } from "./ranks.js";
import { chosenModel, isFile, save } from "./state.js";

const SOURCES_SHOWN = 50;
const ROWS = 10; // of documents and of the log, at first
const EXCERPT = 200; // characters
const SOURCES = `SELECT name, model, documents, words, count(*) OVER () AS total FROM sources
  WHERE instr(lower(name), lower(?)) ORDER BY model, name LIMIT ${SOURCES_SHOWN} OFFSET ?`;
// Words with the same count share a stretch of ranks, so a few hundred rows describe them all.
const RANKS = `SELECT count, count(*) AS words FROM ngrams_1
  WHERE model = ? AND w1 NOT IN ('<s>', '</s>') AND count > 0 GROUP BY count ORDER BY count DESC`;
const SIZE = "SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size";

const isUnnamed = (name) => name.startsWith("unnamed:");

export function storeView() {
  const [models, plot, sources, documents, log, editor, sourceRemoval, documentRemoval] = Array.from({ length: 8 }, () => new Panel());
  const nameFilter = el("input", { type: "search", dir: "auto", oninput: () => listSources(0) });
  const [pager, filter] = [new Pager(SOURCES_SHOWN, listSources), new Filter()];
  const writable = canWrite();
  let info, state, sourcesSkipped = 0;

  /** Load everything again, after a change to the store. */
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
    listSources(sourcesSkipped);
    columnsOf().then((columns) => filter.show(columns, state), () => {});
    listDocuments(ROWS);
    listLog(ROWS);
  }

  /** Show the rank-frequency plot of the chosen model, with a list to choose another. */
  function drawPlot() {
    const counted = info.models.filter((model) => model.tokens);
    if (!counted.length) return plot.show(note("There are no counts to plot."));
    const { name } = chosenModel({ models: counted }, state.model);
    const chooser = select(counted.map((model) => model.name), name, (event) => {
      save("store", Object.assign(state, { model: event.target.value }));
      load(state.model);
    });
    const curve = new Panel();
    const load = (model) => curve.load(call("sql", { query: RANKS, parameters: [model] }), rankPlot);
    load(name);
    plot.show(counted.length > 1 && field("Model", chooser), curve.node);
  }

  /** Return a page of the sources whose names contain the filter's text, the unnamed with their first words. */
  async function fetchSources(skip) {
    const found = await call("sql", { query: SOURCES, parameters: [nameFilter.value, skip] });
    if (!found.length && skip > 0) return fetchSources(Math.max(skip - SOURCES_SHOWN, 0));
    const unnamed = found.map((each) => each.name).filter(isUnnamed);
    const firsts = unnamed.length ? await call("documents", {
      where: `(documents.source, documents.number) IN (SELECT d.source, min(d.number) FROM documents d
        WHERE d.source IN (${unnamed.map(() => "?")}) GROUP BY d.source)`,
      parameters: unnamed, k: SOURCES_SHOWN, max_chars: 60,
    }) : [];
    for (const each of found) {
      const first = firsts.find(({ source }) => source === each.name);
      each.title = first ? `unnamed: “${first.text}”` : each.name;
    }
    return [found, skip, await writable];
  }

  function listSources(wanted) {
    save("store", Object.assign(state, { source: nameFilter.value }));
    sources.load(fetchSources(Math.max(wanted, 0)), ([found, skip, writes]) => {
      const summary = pager.set((sourcesSkipped = skip), found[0]?.total ?? 0, "source");
      if (!found.length) return note("No sources.");
      const remover = ({ name, model, title }) => chip(() => removal(sourceRemoval, title, { names: [name], model }, refresh), "Remove");
      const rows = found.map((each) => [each.title, ...(writes ? [remover(each)] : []), each.model, each.documents, each.words]);
      return [note(summary), table(["Name", ...(writes ? [""] : []), "Model", "Documents", "Words"], rows)];
    });
  }

  function listDocuments(k) {
    const chosen = where(conditions(state));
    documents.load(Promise.all([call("documents", { ...chosen, k, max_chars: EXCERPT }), writable]), ([found, writes]) => {
      if (!found.length) return note("No documents.");
      const place = (each) => `${isUnnamed(each.source) ? "unnamed" : each.source}, no. ${each.number}`;
      const text = (each) => each.text + ([...each.text].length < EXCERPT ? "" : "…");
      return [
        table(["Text", "Document", "Fields"], found.map((each) => [text(each), place(each), fieldsText(each.fields)])),
        el("div.row", {}, found.length === k && button(() => listDocuments(4 * k), "More"),
          writes && chosen.where && button(() => removal(documentRemoval, "the documents that the filter chooses", chosen, refresh), "Remove all of these")),
      ];
    });
  }

  function listLog(k) {
    const row = (each) => [each.revision, new Date(each.at).toLocaleString(), each.action, each.user,
      each.added, each.updated, each.removed, each.words_added - each.words_removed, each.note];
    log.load(call("log", { k }), (found) => !found.length ? note("Nothing has been written yet.") : [
      table(["Revision", "Time", "Action", "User", "Added", "Updated", "Removed", "Words", "Note"], found.map(row)),
      found.length === k && el("div.row", {}, button(() => listLog(4 * k), "More")),
    ]);
  }

  function applyFilter() {
    save("store", Object.assign(state, filter.state));
    documentRemoval.show();
    listDocuments(ROWS);
  }

  const plotCard = card("Rank and frequency", plot.node);
  const storeCards = [
    card("Add text", editor.node),
    card("Sources", el("div.row", {}, field("Filter by name", nameFilter, "label.grow"), pager.node), sourceRemoval.node, sources.node),
  ];
  const documentCards = [
    card("Documents", form(applyFilter, el("div.row", {}, filter.nodes, el("button", {}, "List"))), documentRemoval.node, documents.node),
    card("Log", log.node),
  ];

  function show(...given) {
    const isFirst = !info;
    [info, state] = given;
    for (const node of [plotCard, ...storeCards, ...documentCards]) node.hidden = isFile(info);
    if (isFile(info)) return models.show(drawModels(info));
    if (isFirst) {
      editor.load(writable, (writes) => writes
        ? addForm(chosenModel(info)?.name ?? "default", refresh)
        : note("This server only reads. The person who runs it can let it add and remove text."));
    }
    nameFilter.value = state.source ?? "";
    refresh();
  }

  const node = el("div.stack", {}, el("div.columns", {}, card("Models", models.node), plotCard), storeCards, documentCards);
  return { node, show };
}

/** Return a table of the models and their sizes. */
function drawModels(info) {
  const rows = info.models.map((model) => [
    model.name + (model.imported ? " (imported)" : ""),
    model.documents, model.tokens, model.vocab_size, model.ngrams.reduce((a, b) => a + b, 0),
  ]);
  return table(["Name", "Documents", "Tokens", "Vocabulary", "N-grams"], rows);
}
