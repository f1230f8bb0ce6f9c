// Building blocks. Text only ever enters the page as text nodes, never as markup.

const SVG_TAGS = new Set(["svg", "line", "polyline", "text"]);

/** An element, from "tag.class", attributes or `on…` listeners, and children. */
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

const present = (nodes) => nodes.flat(Infinity).filter((node) => node != null && node !== false);

export const note = (...text) => el("p.note", {}, text);
export const card = (title, ...body) =>
  el("section.card", { "aria-label": title }, el("h2", {}, title), body);
export const field = (title, control, kind = "label") => el(kind, {}, title, control);
export const chip = (onclick, ...text) => el("button.chip", { type: "button", onclick }, text);
export const percent = (share) => `${(100 * share).toFixed(1)}%`;

export function number(value) {
  if (value == null) return "–";
  const digits = Math.abs(value) >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 4 };
  return value.toLocaleString("en", digits);
}

export function select(choices, value, onchange) {
  const options = choices.map((choice) => {
    const [key, text] = Array.isArray(choice) ? choice : [choice, choice];
    return el("option", { value: key, selected: String(key) === String(value) ? "" : null }, text);
  });
  return el("select", { onchange }, options);
}

export function form(action, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    action();
  };
  return el("form", { onsubmit }, children);
}

export function figures(values) {
  const pairs = Object.entries(values).map(([name, value]) =>
    el("div", {}, el("dt", {}, name), el("dd", {}, number(value))));
  return el("dl.figures", {}, pairs);
}

/** A bar chart of [label, share] pairs. */
export function bars(rows) {
  return el("div.bars", {}, rows.map(([label, share]) => [
    el("span", {}, label),
    el("span.bar", { "--share": percent(share) }),
    el("span.number", {}, percent(share)),
  ]));
}

export function table(columns, rows, format = number) {
  const kinds = columns.map((_, i) => (rows.some((row) => typeof row[i] === "number") ? ".number" : ""));
  const cell = (value, i) => el(`td${kinds[i]}`, {}, typeof value === "number" ? format(value) : value);
  return el("div.scroll", { tabindex: 0 }, el("table", {},
    el("thead", {}, el("tr", {}, columns.map((name, i) => el(`th${kinds[i]}`, {}, name)))),
    el("tbody", {}, rows.map((row) => el("tr", {}, row.map(cell))))));
}

/** A place that is waiting, filled or failed. Only its latest request may fill it. */
export class Panel {
  node = el("div", { "aria-live": "polite" });
  #latest = 0;

  show(...content) {
    this.#latest += 1;
    this.node.replaceChildren(...present(content));
    this.node.setAttribute("aria-busy", false);
  }

  /** Mark what it shows as out of date, so that its suggestions can't be clicked. */
  expire() {
    this.#latest += 1;
    this.node.setAttribute("aria-busy", true);
  }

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
