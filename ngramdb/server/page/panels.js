// The parts of the page that wait for the server: a result, a list that comes in pages, and a download.

import { csvOf } from "./api.js";
import { button, counted, el, note, number, percent, present, problem, status, warning } from "./dom.js";

const STAGES = {
  sending: "Sending", reading: "Reading", counting: "Counting", writing: "Saving",
  lost: "The reply was lost, so it isn't known yet whether this was done. Asking the server",
};

/** A part of the page that shows a request's results or its error. Late replies are dropped. */
export class Panel {
  node = el("div", { "aria-live": "polite" });
  #latest = 0;

  constructor() {
    // What is out of date can't be acted on.
    this.node.addEventListener("click", (event) => {
      if (this.node.ariaBusy !== "true") return;
      event.preventDefault();
      event.stopPropagation();
    }, { capture: true });
  }

  /** Replace the content, and ignore any reply that is still to come. */
  show(...content) {
    this.#latest += 1;
    this.node.replaceChildren(...present(content));
    this.node.ariaBusy = false;
  }

  /** Mark the content as out of date, and ignore any reply that is still to come. */
  expire() {
    this.#latest += 1;
    this.node.ariaBusy = true;
  }

  /** Wait for a request, then show its warnings and `render(results)`, or the error, unless a newer one began. */
  async load(request, render) {
    this.expire();
    const own = this.#latest;
    if (!this.node.querySelector(":scope > :not(.note, .error)")) {
      this.node.replaceChildren(note("Working…"));
    }
    try {
      const results = await request;
      if (own === this.#latest) this.show((results?.warnings ?? []).map(warning), render(results));
    } catch (error) {
      if (own === this.#latest) this.show(problem(error.message));
    }
  }
}

/** Return a line that says how far a write has come. */
export function progressOf({ stage, done, total }, ...more) {
  const share = total ? Math.min(done / total, 1) : null;
  return [status(STAGES[stage] ?? "Working", share == null ? "… " : `: ${percent(share)}. `, more), el("progress", { value: share })];
}

/** Return the source for `Pages` of a list that is here already. */
export const pagesOf = (all) => async (skip, size) => Object.assign(all.slice(skip, skip + size), { total: all.length });

/** Results that come `size` at a time, with their number and buttons that turn the page. */
export class Pages {
  #panel = new Panel();
  #summary = el("span.note");
  #go;

  constructor(size, noun, plural) {
    const step = (text, target) => button(({ currentTarget }) => {
      if (currentTarget.ariaDisabled !== "true" && this.#panel.node.ariaBusy !== "true") this.#go(target());
    }, text);
    this.steps = [
      step("First", () => 0), step("Previous", () => Math.max(this.skip - size, 0)),
      step("Next", () => this.skip + size), step("Last", () => this.#lastPage(this.total)),
    ];
    this.buttons = el("span.pager", {}, this.steps);
    this.bar = el("div.row.tools", { hidden: "" }, this.#summary, this.buttons);
    Object.assign(this, { size, noun, plural, skip: 0, node: el("div", {}, this.bar, this.#panel.node) });
  }

  #lastPage = (total) => Math.max(Math.floor((total - 1) / this.size), 0) * this.size;

  /**
   * Show the page after `wanted` results, or else the last. `fetch(skip, size)` gives a list that has
   * the `total`, and `render(list, skip)` draws it. A button calls `go(skip)`, by default to load that page.
   */
  async load(fetch, render, wanted = 0, go = (skip) => this.load(fetch, render, skip)) {
    let skip = Math.min(Math.max(Math.floor(Number(wanted)) || 0, 0), 1e15);
    const request = fetch(skip, this.size).then((found) =>
      (found.length || !skip ? found : fetch(skip = this.#lastPage(found.total), this.size)));
    this.#go = go;
    await this.#panel.load(request, (found) => {
      this.#place(skip, found.total);
      return render(found, skip);
    });
    if (this.#panel.node.querySelector(":scope > .error")) this.bar.hidden = true;
  }

  /** Show something in place of any results. */
  show(...content) {
    this.bar.hidden = true;
    this.#panel.show(content);
  }

  expire() {
    this.#panel.expire();
  }

  #place(skip, total) {
    Object.assign(this, { skip, total });
    [this.bar.hidden, this.buttons.hidden] = [!total, total <= this.size && !skip];
    // A button that was really disabled would lose the keyboard's focus.
    this.steps.forEach((each, i) => { each.ariaDisabled = i < 2 ? !skip : skip + this.size >= total; });
    const range = this.buttons.hidden ? "" : `${number(skip + 1)} to ${number(Math.min(skip + this.size, total))} of `;
    this.#summary.textContent = `${range}${counted(total, this.noun, this.plural)}.`;
  }
}

/** Return a button that saves all of a request's results as NAME.csv. It belongs beside those results. */
export function downloader(name, route, request) {
  const state = el("span");
  let running;
  const save = button(async (event) => {
    if (running || event.detail > 1) return;
    [running, save.ariaDisabled] = [new AbortController(), true];
    state.replaceChildren(el("span.note", {}, "Writing the file… "), button(({ detail }) => detail > 1 || running.abort(), "Stop"));
    try {
      const href = URL.createObjectURL(await csvOf(route, request, running.signal));
      el("a", { href, download: `${name}.csv` }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000); // the browser may still be asking where to save it
      state.replaceChildren();
    } catch (error) {
      state.replaceChildren(problem(error.message));
    }
    [running, save.ariaDisabled] = [null, false];
  }, "Download CSV");
  return el("span.chips", {}, save, state);
}
