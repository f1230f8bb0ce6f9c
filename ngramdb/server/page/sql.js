// The SQL view: a query box, the query's result, and the store's SQL views.

import { call } from "./api.js";
import { Panel, card, chip, el, field, form, note, number, table } from "./dom.js";
import { save } from "./state.js";

const ROWS_SHOWN = 500;
const VIEWS = `SELECT name, (SELECT group_concat(name, ', ') FROM pragma_table_info(v.name)) AS columns
  FROM sqlite_master AS v WHERE type = 'view'`;

/** Return example queries, by title, for a store of this order. */
function examples(order) {
  const words = Array.from({ length: order }, (_, i) => `w${i + 1}`).join(", ");
  return {
    "Commonest n-grams": `SELECT model, ${words}, count FROM ngrams_${order}\nORDER BY count DESC LIMIT 20`,
    "Words ending in -ness": "SELECT w1, sum(count) AS total FROM ngrams_1\nWHERE w1 LIKE '%ness' GROUP BY w1 ORDER BY total DESC LIMIT 20",
    "Words seen once": "SELECT model, count(*) AS words FROM ngrams_1\nWHERE count = 1 GROUP BY model",
    "Largest sources": "SELECT name, model, words FROM sources\nORDER BY words DESC LIMIT 20",
  };
}

/** Return the view's elements, given the store's description and the state in the URL. */
export function sqlView(info, state) {
  const [result, views] = [new Panel(), new Panel()];
  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && run();
  const query = el("textarea.code", { rows: 5, spellcheck: false, placeholder: "SELECT …", onkeydown });

  function run(sql = query.value) {
    query.value = sql;
    save("sql", { q: sql });
    if (sql.trim()) result.load(call("sql", { query: sql }), drawRows);
    else result.show(note("Write a query, or start from an example. Queries can only read."));
  }

  const imported = info.models.filter((model) => model.imported).map((model) => model.ngrams.length);
  const isUsed = ({ name }) => !(Number(name.split("_")[1]) > (name.startsWith("arpa") ? Math.max(0, ...imported) : info.order));
  views.load(call("sql", { query: VIEWS }), (found) => found.filter(isUsed).map(({ name, columns }) =>
    el("p", {}, chip(() => run(`SELECT * FROM ${name} LIMIT 20`), name), el("br"), el("span.note", {}, columns))));
  run(state.q ?? "");
  return el("div.columns", {},
    el("div.stack", {},
      el("section.card", {}, form(run, field("Query", query), el("div.row", {},
        el("button.primary", { title: "Ctrl+Enter" }, "Run"),
        Object.entries(examples(info.order)).map(([title, sql]) => chip(() => run(sql), title))))),
      card("Result", result.node)),
    el("div.stack", {}, card("Views", views.node)));
}

/** Return a table of a query's first rows, with a button that downloads all of them. */
function drawRows(found) {
  if (!found.length) return note("No rows.");
  const [columns, rows] = [Object.keys(found[0]), found.map(Object.values)];
  const shown = rows.length > ROWS_SHOWN ? `, of which the first ${ROWS_SHOWN} are shown` : "";
  return [
    table(columns, rows.slice(0, ROWS_SHOWN), String),
    el("div.row", {},
      el("button", { onclick: () => download([columns, ...rows]) }, "Download CSV"),
      note(`${number(rows.length)} row${rows.length > 1 ? "s" : ""}${shown}.`)),
  ];
}

/** Have the browser save the rows as a CSV file. */
function download(rows) {
  // A leading apostrophe keeps a spreadsheet from running text as a formula.
  const cell = (value) => typeof value === "string"
    ? `"${value.replace(/^(?=\s*[=+\-@]|[\t\r])/, "'").replaceAll('"', '""')}"`
    : value;
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  el("a", { href, download: "ngramdb.csv" }).click();
  URL.revokeObjectURL(href);
}
