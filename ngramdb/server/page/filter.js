// Choosing documents by a field: the controls, and the SQL condition that they stand for.

import { call } from "./api.js";
import { el, field, select, setChoices } from "./dom.js";

const FIELDS = "SELECT DISTINCT key FROM (SELECT DISTINCT field_kinds FROM _sources), json_each(field_kinds) ORDER BY 1";
const OWN_COLUMNS = ["model", "source", "number", "line", "sentences", "words", "added_at", "fields", "text"];
const TESTS = { "=": "is", "!=": "is not", "<": "is below", ">=": "is at least", has: "contains" };

// A field may be called like one of the documents' own columns, so those are named in full.
export const quoted = (name) => `${OWN_COLUMNS.includes(name) ? "documents." : ""}"${name.replaceAll('"', '""')}"`;

/** Return the columns that documents can be chosen or grouped by: their fields, and their source. */
export async function columnsOf() {
  const fields = (await call("sql", { query: FIELDS })).map(({ key }) => key);
  return [...fields.map((name) => (OWN_COLUMNS.includes(name.toLowerCase()) ? `kept_${name}` : name)), "source"];
}

/** Return the conditions that a state's `field`, `test` and `value` ask for, as [SQL, value] pairs. */
export function conditions({ field: name, test = "=", value = "" }) {
  if (!name || !Object.hasOwn(TESTS, test)) return [];
  const text = `CAST(${quoted(name)} AS TEXT)`;
  if (test === "has") return [[`instr(lower(${text}), lower(?))`, value]];
  if (["=", "!="].includes(test)) return [[`coalesce(${text}, '') ${test} ?`, value]];
  const isNumber = value.trim() && Number.isFinite(Number(value));
  return [[`${quoted(name)} ${test} ?`, isNumber ? Number(value) : value]];
}

/** Return the request keys for all of some conditions. */
export const where = (pairs) => pairs.length
  ? { where: pairs.map(([sql]) => `(${sql})`).join(" AND "), parameters: pairs.map(([, value]) => value) }
  : {};

/** The controls that choose a field, a test and a value. */
export class Filter {
  #field = select([], "", () => this.#reveal());
  #test = select(Object.entries(TESTS), "=");
  #value = el("input", { dir: "auto", size: 12 });
  #rest = [field("Test", this.#test), field("Value", this.#value)];
  nodes = [field("Filter by", this.#field), ...this.#rest];

  get state() {
    const name = this.#field.value;
    return { field: name, test: name && this.#test.value, value: name && this.#value.value };
  }

  show(columns, { field: name, test = "=", value = "" }) {
    setChoices(this.#field, [["", "Nothing"], ...new Set([...columns, ...(name ? [name] : [])])], name);
    [this.#test.value, this.#value.value] = [test, value];
    this.nodes[0].hidden = !columns.length;
    this.#reveal();
  }

  #reveal() {
    for (const node of this.#rest) node.hidden = !this.#field.value;
  }
}
