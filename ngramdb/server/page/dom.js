// Functions that build elements. Text only ever enters the page as text nodes, never as markup.

const SVG_TAGS = new Set(["svg", "line", "polyline", "text"]);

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
const present = (nodes) => nodes.flat(Infinity).filter((node) => node != null && node !== false);

export const note = (...text) => el("p.note", {}, text);
export const card = (title, ...body) =>
  el("section.card", { "aria-label": title }, el("h2", {}, title), body);
export const field = (title, control, kind = "label") => el(kind, {}, title, control);
export const chip = (onclick, ...text) => el("button.chip", { type: "button", onclick }, text);
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

/** Format a number to four significant digits, or as a whole number from 1,000 up. */
export function number(value) {
  if (value == null) return "–";
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

/** Create a drop-down list. Each choice is a value, or a [value, text] pair. */
export function select(choices, value, onchange) {
  const options = choices.map((choice) => {
    const [key, text] = Array.isArray(choice) ? choice : [choice, choice];
    return el("option", { value: key, selected: String(key) === String(value) ? "" : null }, text);
  });
  return el("select", { onchange }, options);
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

/** Create a scrollable table, in which `format` turns each number into text. */
export function table(columns, rows, format = number) {
  const kinds = columns.map((_, i) => (rows.some((row) => typeof row[i] === "number") ? ".number" : ""));
  const cell = (value, i) => el(`td${kinds[i]}`, {}, typeof value === "number" ? format(value) : value);
  return el("div.scroll", { tabindex: 0 }, el("table", {},
    el("thead", {}, el("tr", {}, columns.map((name, i) => el(`th${kinds[i]}`, {}, name)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map(cell))))));
}

/** A part of the page that shows a request's results or its error. Late replies are dropped. */
export class Panel {
  node = el("div", { "aria-live": "polite" });
  #latest = 0;

  /** Replace the content, and ignore any reply that is still to come. */
  show(...content) {
    this.#latest += 1;
    this.node.replaceChildren(...present(content));
    this.node.setAttribute("aria-busy", false);
  }

  /** Mark the content as out of date, so that its suggestions can't be clicked. */
  expire() {
    this.#latest += 1;
    this.node.setAttribute("aria-busy", true);
  }

  /** Wait for a request, then show `render(results)` or the error, unless a newer one began. */
  async load(request, render) {
    this.expire();
    const own = this.#latest;
    if (!this.node.querySelector(":scope > :not(.note, .error)")) {
      this.node.replaceChildren(note("Working…"));
    }
    try {
      const results = await request;
      if (own === this.#latest) this.show(render(results));
    } catch (error) {
      if (own === this.#latest) this.show(el("p.error", { role: "alert" }, error.message));
    }
  }
}
