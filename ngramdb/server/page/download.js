// Saving rows as a CSV file, in the form that the command's --csv gives.

import { el } from "./dom.js";

const FORMULA = /^(?=['"\s]*[=+\-@＝＋－＠]|'*[\t\r])/; // as in _util/spreadsheets.py

/** Return a cell as CSV. It is text, a number, null, or `{number}` with a number's exact text. */
function cell(value) {
  if (value == null) return "";
  if (typeof value === "object" && Object.keys(value).join() === "number") return value.number;
  if (typeof value === "number") return value;
  // A leading apostrophe keeps a spreadsheet from running text as a formula.
  const text = (typeof value === "string" ? value : JSON.stringify(value)).replace(FORMULA, "'");
  return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

/** Have the browser save some rows, the first of which is the header. */
export function download(name, rows) {
  const lines = rows.map((row) => `${row.map(cell).join(",")}\r\n`);
  const href = URL.createObjectURL(new Blob(["\ufeff", lines.join("")], { type: "text/csv" }));
  el("a", { href, download: `${name}.csv` }).click();
  URL.revokeObjectURL(href);
}
