// The Store view: adding files and text, the models, the sources, the documents and the log.

import { addForm } from "./adding.js";
import { call } from "./api.js";
import { EXCERPT, documentTable, isUnnamed, ofSource } from "./documents.js";
import { button, card, chip, counted, el, field, figures, form, note, number, select, table } from "./dom.js";
import { Filter, columnsOf, conditions, containing, inWords, where } from "./filter.js";
import { Pages, Panel, downloader } from "./panels.js";
import { rankPlot } from "./ranks.js";
import { Removal } from "./removal.js";
import { chosenModel, hasText, isFile, save } from "./state.js";
import { uploader } from "./uploads.js";

const SOURCES = "SELECT name, model, documents, words FROM sources WHERE name REGEXP ? ORDER BY model, name";
const LOG = "SELECT * FROM log ORDER BY revision DESC";
const CHANGED = "SELECT name, model, change FROM _log_sources WHERE revision = ? ORDER BY position";
// Words with the same count share a stretch of ranks, so a few hundred rows describe them all.
const RANKS = `SELECT count, count(*) AS words FROM ngrams_1
  WHERE model = ? AND w1 NOT IN ('<s>', '</s>') AND count > 0 GROUP BY count ORDER BY count DESC`;
const SIZE = "SELECT page_count * page_size AS bytes FROM pragma_page_count, pragma_page_size";

/** Return the source for `Pages` of a query's rows. */
const rowsOf = (query, ...parameters) => async (skip, size) => {
  const [found, [{ total }]] = await Promise.all([
    call("sql", { query: `${query} LIMIT ${size} OFFSET ${skip}`, parameters }),
    call("sql", { query: `SELECT count(*) AS total FROM (${query})`, parameters }),
  ]);
  return Object.assign(found, { total });
};

export function storeView() {
  const [models, plot] = [new Panel(), new Panel()];
  const [sources, documents, log] = [new Pages(50, "source"), new Pages(10, "document"), new Pages(10, "entry", "entries")];
  const [sourceRemoval, documentRemoval] = [new Removal(refresh), new Removal(refresh)];
  const [files, typing, filter] = [uploader(refresh), addForm(refresh), new Filter()];
  const nameFilter = el("input", { type: "search", dir: "auto", oninput: () => {
    save("store", Object.assign(state, { source: nameFilter.value }));
    sourceRemoval.clear();
    listSources(0);
  } });
  let info, state, server, ready, isDraft, columns = [];
  const shown = new Promise((resolve) => { ready = resolve; });

  /** Load everything again, after a change to the store. */
  function refresh() {
    models.load(Promise.all([call("info"), call("sql", { query: SIZE })]), ([[latest], [{ bytes }]]) => {
      info = latest;
      arrange();
      drawPlot();
      const sum = (key) => info.models.reduce((total, model) => total + model[key], 0);
      return [
        figures({ Documents: sum("documents"), Tokens: sum("tokens"), Order: info.order, Megabytes: Math.round(bytes / 1e5) / 10 }),
        info.models.length ? drawModels(info) : note("The store has no text yet."),
      ];
    });
    listSources(sources.skip);
    columnsOf().then((found) => filter.show(columns = found, filter.state), () => {});
    if (!isDraft) listDocuments(documents.skip);
    log.load(rowsOf(LOG), (found) => {
      if (found.total > 1) logCard.hidden = false; // even if the store has been emptied
      return found.length ? drawLog(found) : note("Nothing has been written yet.");
    });
  }

  /** Show only the cards that are of use. A new store has nothing but the ways to fill it. */
  function arrange() {
    // Once shown, a card stays: it may have to report the removal of the last text.
    for (const node of fullCards) node.hidden = isFile(info) || (node.hidden && !info.models.length);
    for (const node of writingCards) node.hidden = !server.writes;
    welcome.hidden = hasText(info) || !server.writes;
    overview.hidden = !welcome.hidden && plotCard.hidden;
    readOnly.hidden = server.writes || isFile(info);
    for (const each of [files, typing]) each.offer(info, server);
  }

  /** Show the rank-frequency plot of the chosen model, with a list to choose another. */
  function drawPlot() {
    const withCounts = info.models.filter((model) => model.tokens);
    if (!withCounts.length) return plot.show(note("There are no counts to plot."));
    const { name } = chosenModel({ models: withCounts }, state.model);
    const chooser = select(withCounts.map((model) => model.name), name, (event) => {
      save("store", Object.assign(state, { model: event.target.value }));
      load(state.model);
    });
    const curve = new Panel();
    const load = (model) => curve.load(call("sql", { query: RANKS, parameters: [model] }), rankPlot);
    load(name);
    plot.show(withCounts.length > 1 && field("Model", chooser), curve.node);
  }

  function listSources(skip) {
    const fetch = rowsOf(SOURCES, containing(nameFilter.value.trim()));
    const remover = ({ name, model, title }) =>
      chip(() => sourceRemoval.preview(`the source ${title}`, { names: [name], model }, ofSource(model, name)), "Remove");
    sources.load((...page) => fetch(...page).then(withTitles), (found) => (found.length
      ? table(["Name", ...(server.writes ? [""] : []), "Model", "Documents", "Words"],
        found.map((each) => [el("bdi.name", {}, each.title), ...(server.writes ? [remover(each)] : []), each.model, each.documents, each.words]))
      : note("No sources.")), skip);
  }

  function listDocuments(skip) {
    isDraft = false;
    const [chosen, what] = [where(conditions(state)), `the documents where ${inWords(state)}`];
    const fetch = async (first, k) => {
      const [found, [{ count }]] = await Promise.all([
        call("documents", { ...chosen, skip: first, k, max_chars: EXCERPT }), call("documents", { ...chosen, count: true }),
      ]);
      return Object.assign(found, { total: count });
    };
    documents.load(fetch, (found) => (found.length ? [
      documentTable(found),
      el("div.row", {}, downloader("documents", "documents", chosen),
        server.writes && chosen.where && button(() => documentRemoval.preview(what, chosen, chosen), "Remove all of these")),
    ] : !found.warnings.length && note("No documents.")), skip);
  }

  function applyFilter() {
    save("store", Object.assign(state, filter.state));
    documentRemoval.clear();
    listDocuments(0);
  }

  /** Put away the documents and any preview, which are no longer those that the controls describe. */
  function onFilterEdited() {
    documentRemoval.clear();
    isDraft = true;
    documents.show(note("Press List to see the documents that this filter chooses."));
  }

  const filterForm = form(applyFilter, el("div.row", {}, filter.nodes, el("button", {}, "List")));
  filterForm.addEventListener("input", onFilterEdited);
  const welcome = el("p.welcome", {}, "This store has no text yet. Give it some documents, and you can search them and try a language model of them.");
  const readOnly = note("This server only reads. The person who runs it can let it add and remove text.");
  const writingCards = [card("Add files", welcome, files.node), card("Add text", typing.node)];
  const [plotCard, logCard] = [card("Rank and frequency", plot.node), card("Log", log.node)];
  const listCards = [
    card("Sources", el("div.row", {}, field("Filter by name", nameFilter, "label.grow")), sourceRemoval.node, sources.node),
    card("Documents", filterForm, documentRemoval.node, documents.node),
    logCard,
  ];
  const fullCards = [plotCard, ...listCards];
  for (const each of fullCards) each.hidden = true;
  const overview = el("div.columns", {}, card("Models", models.node, readOnly), plotCard);

  function show(...given) {
    const before = state ?? {};
    [info, state, server] = given;
    if (JSON.stringify(conditions(state)) !== JSON.stringify(conditions(before))) documentRemoval.clear();
    if ((state.source ?? "") !== (before.source ?? "")) sourceRemoval.clear();
    arrange();
    ready();
    if (isFile(info)) return models.show(drawModels(info));
    nameFilter.value = state.source ?? "";
    filter.show(columns, state);
    [sources.skip, documents.skip, isDraft] = [0, 0, false];
    refresh();
  }

  function expire() {
    for (const each of [sourceRemoval, documentRemoval]) each.close();
    for (const each of [sources, documents]) each.expire();
  }

  const node = el("div.stack", {}, writingCards[0], overview, writingCards[1], listCards);
  return { node, show, expire, take: (dropped) => shown.then(() => files.take(dropped)) };
}

/** Give each source a `title`: its name or, if it has none, its first words. */
async function withTitles(found) {
  const unnamed = found.map((each) => each.name).filter(isUnnamed);
  const firsts = unnamed.length ? await call("documents", {
    where: `(documents.source, documents.number) IN (SELECT d.source, min(d.number) FROM documents d
      WHERE d.source IN (${unnamed.map(() => "?")}) GROUP BY d.source)`,
    parameters: unnamed, k: found.length, max_chars: 60,
  }) : [];
  for (const each of found) {
    const first = firsts.find(({ source }) => source === each.name);
    each.title = first ? `unnamed: “${first.text}”` : each.name;
  }
  return found;
}

/** Return a table of the models and their sizes. */
function drawModels(info) {
  const rows = info.models.map((model) => [
    model.name + (model.imported ? " (imported)" : ""),
    model.documents, model.tokens, model.vocab_size, model.ngrams.reduce((a, b) => a + b, 0),
  ]);
  return table(["Name", "Documents", "Tokens", "Vocabulary", "N-grams"], rows);
}

/** Return the log's entries, each of which opens to list the sources that it changed. */
function drawLog(entries) {
  return entries.map((entry) => {
    const sides = ["added", "removed"].map((side) => {
      const [documents, words] = [entry[`documents_${side}`], entry[`words_${side}`]];
      const parts = [documents && counted(documents, "document"), words && counted(words, "word")].filter(Boolean);
      return parts.length && `${side} ${parts.join(" and ")}`;
    });
    const tallies = ["added", "updated", "removed"].map((change) => entry[change] && `${counted(entry[change], "source")} ${change}`);
    const changed = new Pages(20, "source");
    const ontoggle = ({ target }) => target.open && changed.load(rowsOf(CHANGED, entry.revision), (found) => (found.length
      ? table(["Source", "Model", "Change"], found.map((each) => [each.name ?? "(forgotten)", each.model ?? "(forgotten)", each.change]))
      : note("No source changed.")));
    return el("details.entry", { ontoggle },
      el("summary", {},
        el("span.note", {}, `${number(entry.revision)} · ${new Date(entry.at).toLocaleString()}`, entry.user && ` · ${entry.user}`),
        el("span", {}, el("strong", {}, entry.action), " · ", [...sides, ...tallies].filter(Boolean).join("; ") || "no text changed", entry.note && [" · ", el("bdi", {}, entry.note)])),
      changed.node);
  });
}
