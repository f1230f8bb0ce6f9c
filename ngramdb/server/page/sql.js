// The SQL view: a query box, the query's result, and the store's SQL views.

import { call } from "./api.js";
import { card, chip, counted, el, field, form, note, number, replaceText, table } from "./dom.js";
import { Panel, downloader } from "./panels.js";
import { chosenModel, read, save } from "./state.js";

const ROWS_SHOWN = 500;
const VIEWS = `SELECT name, (SELECT group_concat(name, ', ') FROM pragma_table_info(v.name)) AS columns
  FROM sqlite_master AS v WHERE type = 'view'`;

const literal = (text) => `'${text.replaceAll("'", "''")}'`;

/** Return example queries for a store, by title. */
function examples(info) {
  const { order } = info;
  const model = `model = ${literal(chosenModel({ models: info.models.filter((each) => each.tokens) })?.name ?? "default")}`;
  const [n, start] = order > 1 ? [2, " AND w1 = '<s>'"] : [1, ""];
  const words = Array.from({ length: order }, (_, i) => `w${i + 1}`).join(", ");
  return {
    "Commonest n-grams": `SELECT model, ${words}, count FROM ngrams_${order}\nORDER BY count DESC LIMIT 20`,
    "Likeliest first words": `SELECT w${n}, count, mle, kneser_ney FROM smoothed_${n}\nWHERE ${model}${start} ORDER BY kneser_ney DESC LIMIT 20`,
    "Estimators on the unseen": `SELECT w${n}, count, mle, laplace, witten_bell, kneser_ney FROM smoothed_${n}\nWHERE ${model}${start} AND count = 0 LIMIT 20`,
    "Words ending in -ness": "SELECT w1, sum(count) AS total FROM ngrams_1\nWHERE w1 LIKE '%ness' GROUP BY w1 ORDER BY total DESC LIMIT 20",
    "Words seen once": "SELECT model, count(*) AS words FROM ngrams_1\nWHERE count = 1 GROUP BY model",
    "Largest sources": "SELECT name, model, words FROM sources\nORDER BY words DESC LIMIT 20",
  };
}

export function sqlView() {
  const [result, views] = [new Panel(), new Panel()];
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run();
  const query = el("textarea.code", { rows: 5, spellcheck: false, placeholder: "SELECT …", onkeydown });
  const starters = el("span.chips");
  const stop = el("button", { type: "button", hidden: "", onclick: () => running.abort() }, "Stop");
  let running, lastRun, most;

  /** Run the query in the box, and stop any that is still running. */
  async function run() {
    running?.abort();
    save("sql", { q: (lastRun = query.value) });
    if (!lastRun.trim()) return result.show(note("Write a query, or start from an example. Queries can only read."));
    const own = (running = new AbortController());
    stop.hidden = false;
    const request = { query: lastRun };
    await result.load(call("sql", { ...request, exact: true, k: most + 1 }, own.signal), (found) => drawRows(found, most, request));
    if (own === running) stop.hidden = true;
  }

  const starter = (title, sql) => chip(() => {
    replaceText(query, sql);
    run();
  }, title);

  function show(info, { q = "" }, server) {
    most = Math.max(Math.min(ROWS_SHOWN, server.rows - 2), 0); // a reply also has the columns' names, and a row that shows there are more
    const imported = info.models.filter((model) => model.imported).map((model) => model.ngrams.length);
    const isUsed = ({ name }) => !(Number(name.split("_")[1]) > (name.startsWith("arpa") ? Math.max(0, ...imported) : info.order));
    views.load(call("sql", { query: VIEWS }), (found) => found.filter(isUsed).map(({ name, columns }) =>
      el("p", {}, starter(name, `SELECT * FROM ${name} LIMIT 20`), el("br"), el("span.note", {}, columns))));
    starters.replaceChildren(...Object.entries(examples(info)).map((each) => starter(...each)));
    if (q !== lastRun) { // otherwise the box may hold a draft
      query.value = q;
      run();
    }
  }

  /** Put the result away if the URL now asks for another query. */
  function expire() {
    const { view, state } = read();
    if (view !== "sql" || (state.q ?? "") === lastRun) return;
    lastRun = null;
    result.expire();
  }

  const node = el("div.columns", {},
    el("div.stack", {},
      el("section.card", {}, form(run, field("Query", query),
        el("div.row", {}, el("button.primary", { title: "Ctrl+Enter" }, "Run"), stop, starters))),
      card("Result", result.node)),
    el("div.stack", {}, card("Views", views.node)));
  return { node, show, expire };
}

/** Return a table of a query's first rows, with a button that downloads all of them. */
function drawRows(found, most, request) {
  const [columns, ...rows] = found.map((row) => row.cells);
  if (!rows.length) return note("No rows.");
  const summary = rows.length > most ? `These are the first ${number(most)} rows. The download has all of them.` : `${counted(rows.length, "row")}.`;
  return [
    table(columns, rows.slice(0, most).map((row) => row.map((cell) => cell ?? el("span.note", {}, "NULL")))),
    el("div.row.tools", {}, el("span.note", {}, summary), downloader("ngramdb", "sql", request)),
  ];
}
