// Functions that build elements. Text only ever enters the page as text nodes, never as markup.

const SVG_TAGS = new Set(["svg", "line", "polyline", "text"]);
const LONG_TEXT = 40; // characters; a narrow table would squeeze a longer text to one word a line
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\u{10800}-\u{10fff}\u{1e800}-\u{1efff}]/u;
const MANY_LINES = 20; // Chromium lays a text box out again for each line that is inserted

/**
 * Create an element from a name such as "tag.class", its attributes and its children.
 * An attribute named `on…` is a listener, and one named `--…` is a CSS variable.
 */
export function el(name, attributes = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  node.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) node.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) node.style.setProperty(key, value);
    else if (value != null) node.setAttribute(key, value);
  }
  node.append(...present(children));
  return node;
}

/** Flatten nested lists of nodes, and drop the null and false that stand for absent ones. */
export const present = (nodes) => nodes.flat(Infinity).filter((node) => node != null && node !== false);

export const note = (...text) => el("p.note", {}, text);
export const card = (title, ...body) =>
  el("section.card", { "aria-label": title }, el("h2", {}, title), body);
export const field = (title, control, kind = "label") => el(kind, {}, title, control);
export const chip = (onclick, ...text) => el("button.chip", { type: "button", onclick }, text);
export const button = (onclick, ...text) => el("button", { type: "button", onclick }, text);
export const problem = (text) => el("p.error", { role: "alert" }, text);
export const status = (...text) => el("p", { role: "status" }, text);
export const warning = (text) => el("p.warning", {}, text);
export const counted = (n, noun, plural = `${noun}s`) => `${number(n)} ${n === 1 ? noun : plural}`;
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** Format a number to four significant digits, or as a whole number from 1,000 up. */
export function number(value) {
  if (value == null) return "–";
  if (!Number.isFinite(value)) return value > 0 ? "∞" : "−∞";
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

/** Create a drop-down list. Each choice is a value, or a [value, text] pair. */
export const select = (choices, value, onchange) => setChoices(el("select", { onchange }), choices, value);

/** Replace a drop-down list's choices, and return it. */
export function setChoices(list, choices, value) {
  list.replaceChildren(...choices.map((choice) => {
    const [key, text] = Array.isArray(choice) ? choice : [choice, choice];
    return el("option", { value: key, selected: String(key) === String(value) ? "" : null }, text);
  }));
  return list;
}

/** Put text in place of a part of a text box's, in a way that Ctrl+Z undoes. */
export function replaceText(box, text, start = 0, end = box.value.length) {
  box.focus({ preventScroll: true });
  box.setSelectionRange(start, end);
  // Only this old call goes into the browser's history of edits.
  if (text.split("\n").length < MANY_LINES && document.execCommand(text ? "insertText" : "delete", false, text)) return;
  const put = (value, caret) => {
    box.value = value;
    box.setSelectionRange(caret, caret);
    box.dispatchEvent(new Event("input"));
  };
  const [before, after] = [box.value, box.value.slice(0, start) + text + box.value.slice(end)];
  put(after, start + text.length);
  box.addEventListener("keydown", function undo(event) {
    if (event.key !== "z" || !(event.ctrlKey || event.metaKey) || box.value !== after) return;
    event.preventDefault();
    box.removeEventListener("keydown", undo);
    put(before, end);
  });
}

/** Create a form that calls `action` when submitted, without loading a page. */
export function form(action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action();
  };
  return el("form", { onsubmit }, children);
}

/** Create a row of labelled numbers from an object of names and values. */
export function figures(values) {
  const pairs = Object.entries(values).map(([name, value]) =>
    el("div", {}, el("dt", {}, name), el("dd", {}, number(value))));
  return el("dl.figures", {}, pairs);
}

/** Create a bar chart from [label, share] pairs. */
export function bars(rows) {
  return el("div.bars", {}, rows.map(([label, share]) => [
    el("span", {}, label),
    el("span.bar", { "--share": percent(share) }),
    el("span.number", {}, percent(share)),
  ]));
}

/** Create a scrollable table. A cell is a node, text, a number, or `{number}` with its exact text. */
export function table(columns, rows) {
  const isNumber = (value) => typeof value === "number" || value?.number != null;
  const kinds = columns.map((_, i) => (rows.some((row) => isNumber(row[i])) ? ".number" : ""));
  const shown = (value) => (typeof value === "number" ? number(value) : value?.number ?? value);
  const text = (value) => el(value.length > LONG_TEXT ? "bdi.long" : "bdi", {}, value);
  const cell = (value, i) => el(`td${kinds[i]}`, {}, typeof value === "string" ? text(value) : shown(value));
  return el("div.scroll", { tabindex: 0 }, el("table", {},
    el("thead", {}, el("tr", {}, columns.map((name, i) => el(`th${kinds[i]}`, {}, name)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map(cell))))));
}

/** Return a field's value as text, with every digit of a number. */
export const valueText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** Return a document's fields as one line of text, without those that are empty. */
export const fieldsText = (fields) => Object.entries(fields ?? {}).filter(([, value]) => value != null)
  .map(([name, value]) => `${name}: ${valueText(value)}`).join(" · ");

/** Return the direction in which most of a text's words run. The browser's own guess goes by the first alone. */
export function direction(text) {
  const words = text.slice(0, 2000).match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const lead = 2 * words.filter((word) => RIGHT_TO_LEFT.test(word)).length - words.length;
  return lead > 0 || (!lead && RIGHT_TO_LEFT.test(words[0] ?? "")) ? "rtl" : "ltr";
}
