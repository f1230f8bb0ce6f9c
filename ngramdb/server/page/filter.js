// Choosing documents by a field: the controls, and the SQL condition that they stand for.
// A value is always sent as the text that was typed, and the server decides how to read it.

import { call } from "./api.js";
import { el, field, select, setChoices } from "./dom.js";

const OWN_SQL = " "; // stands for a field, and can't be the name of one

// A column's value as the table shows it, where neither empty text nor outer spaces can be seen.
// Joining spells a number with all its digits, which trim alone would round.
const seen = (column) => `nullif(trim(${column} || ''), '')`;

// Each test's words, and its SQL. Unlike quoted text, the value of an expression equals any spelling
// of the same number, instant or truth value.
const TESTS = {
  "=": ["is", (column) => `${seen(column)} IS nullif(?, '')`],
  "!=": ["is not", (column) => `${seen(column)} IS NOT nullif(?, '')`],
  spelled: ["is spelled", (column) => `CAST(${column} AS TEXT) = ?`],
  "<": ["is below", (column) => `${column} < typed(?)`],
  ">=": ["is at least", (column) => `${column} >= typed(?)`],
  has: ["contains", (column) => `${column} REGEXP ?`],
};

export const quoted = (name) => `documents."${name.replaceAll('"', '""')}"`;
export const escapedForRegex = (text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");

/** Return a regular expression that finds a text in any case, however it is spaced or its accents are encoded. */
export const containing = (text) =>
  `(?fi)${["NFC", "NFD"].map((form) => escapedForRegex(text.normalize(form)).replace(/\s+/g, "\\s+")).join("|")}`;

/** Return the columns that documents can be grouped by: their fields, and their source. */
export const columnsOf = async () => [...(await call("documents", { count: true }))[0].fields, "source"];

/** Return the conditions that a state's `field`, `test` and `value` ask for, as [SQL, …values]. */
export function conditions({ field: name, test, value = "" }) {
  if (!name) return [];
  if (name === OWN_SQL) return value.trim() ? [[`${value}\n`]] : []; // a comment would swallow the bracket after it
  const typed = test === "spelled" ? value : value.trim(); // a space at either end can't be seen
  return [[testOf(test)[1](quoted(name)), test === "has" ? containing(typed) : typed]];
}

const testOf = (test) => TESTS[Object.hasOwn(TESTS, test) ? test : "="];

/** Return a state's condition in words. */
export const inWords = ({ field: name, test, value = "" }) =>
  (name === OWN_SQL ? value : `${name} ${testOf(test)[0]} ${value.trim() ? `“${value.trim()}”` : "empty"}`);

/** Return the request keys for all of some conditions. */
export const where = (list) => list.length
  ? { where: list.map(([sql]) => `(${sql})`).join(" AND "), parameters: list.flatMap(([, ...values]) => values) }
  : {};

/** The controls that choose a field, a test and a value. */
export class Filter {
  #field = select([], "", () => this.#reveal());
  #test = select(Object.entries(TESTS).map(([key, [words]]) => [key, words]), "=");
  #value = el("input", { dir: "auto", size: 12 });
  nodes = [field("Filter by", this.#field), field("Test", this.#test), field("Value", this.#value)];

  get state() {
    const name = this.#field.value;
    return { field: name, test: name && this.#test.value, value: name && this.#value.value };
  }

  show(columns, { field: name, test, value = "" }) {
    const names = new Set([...columns, "text", ...(name && name !== OWN_SQL ? [name] : [])]);
    setChoices(this.#field, [["", "Nothing"], ...names, [OWN_SQL, "An SQL condition"]], name);
    this.#test.value = Object.hasOwn(TESTS, test) ? test : "=";
    if (this.#value.value !== value) this.#value.value = value;
    this.#reveal();
  }

  #reveal() {
    const [name, [, test, value]] = [this.#field.value, this.nodes];
    [test.hidden, value.hidden] = [!name || name === OWN_SQL, !name];
    value.classList.toggle("grow", name === OWN_SQL);
  }
}
