// Removing sources or documents: the preview, and the request that takes just what it showed.

import { call, latestRevision, write } from "./api.js";
import { EXCERPT, documentTable } from "./documents.js";
import { button, counted, el, note, problem, status, warning } from "./dom.js";
import { Pages, Panel, pagesOf, progressOf } from "./panels.js";

const EXAMPLES = 3;

/** Return what a removal takes or took, in words. */
function taken({ removed, removed_documents: documents }) {
  return [removed && counted(removed, "source"), counted(documents, "document")].filter(Boolean).join(" and ");
}

/** The part of a card in which removals are previewed, confirmed and reported. */
export class Removal {
  #preview = new Panel();
  #outcome = new Panel(); // apart, so that closing a preview never hides what was done
  #isRunning = false;
  #opened = 0;
  node = el("div", {}, this.#outcome.node, this.#preview.node);

  /** `refresh` is called whenever the store may have changed. */
  constructor(refresh) {
    this.refresh = refresh;
  }

  /** Close any preview, since what it was for has changed. */
  close() {
    this.#opened += 1;
    this.#preview.show();
  }

  /** Put away the last report too, since the list below it is now another. */
  clear() {
    this.close();
    if (!this.#isRunning) this.#outcome.show();
  }

  /** Show what a `request` to remove `what` would take. `listing` is the request that lists those documents. */
  preview(what, request, listing, reason = null) {
    if (this.#isRunning) return;
    this.close();
    this.#outcome.show(reason);
    const asked = latestRevision().then(async (revision) => {
      const [planned, examples] = await Promise.all([
        call("remove", { ...request, dry_run: true }), call("documents", { ...listing, k: EXAMPLES, max_chars: EXCERPT }),
      ]);
      return { revision, changes: planned[0], examples, warnings: planned.warnings };
    });
    this.#preview.load(asked, ({ revision, changes, examples }) => {
      if (!changes.planned.length) return note("Nothing is left to remove.");
      const exact = { ...request, expect: changes.removed_documents, unchanged_since: revision };
      const again = (message) => this.preview(what, request, listing, message);
      // The second click of a double click was aimed at whatever stood here before.
      const confirm = el("button.danger", { type: "button", onclick: ({ detail }) => detail > 1 || this.#remove(what, exact, again) }, "Remove for good");
      const cancel = button(() => this.close(), "Cancel");
      const sources = new Pages(10, "source");
      sources.load(pagesOf(changes.planned), (some) => el("ul", {}, some.map((each) =>
        el("li", {}, each.change === "removed" ? "all of " : "part of ", el("bdi", {}, each.name), " in ", el("bdi", {}, each.model)))));
      queueMicrotask(() => cancel.focus());
      return el("div.preview", { role: "group", "aria-label": "What will go" },
        el("p", {}, "Removing ", el("strong", {}, el("bdi", {}, what)), " takes ", el("strong", {}, taken(changes)), ". This can't be undone."),
        examples.length > 0 && [note(examples.length < changes.removed_documents ? "Among them:" : "They are:"), documentTable(examples)],
        sources.node, request.names && note("A source comes back if its file is added or synced again. To keep its text out, remove its documents instead."),
        el("div.row", {}, confirm, cancel));
    });
  }

  async #remove(what, request, previewAgain) {
    if (this.#isRunning) return;
    this.#isRunning = true;
    for (const each of this.#preview.node.querySelectorAll("button")) each.disabled = true;
    const opened = this.#opened;
    const under = new Panel(); // below the buttons, so that nothing moves under the pointer
    const show = (progress) => (opened === this.#opened ? under : this.#outcome).show(progressOf(progress, "The removal can't be cancelled now."));
    this.#preview.node.append(under.node);
    show({});
    const results = await write("remove", request, show).catch((error) => error);
    const isOpen = opened === this.#opened;
    this.#isRunning = false;
    this.close();
    this.refresh();
    if (!(results instanceof Error)) {
      this.#outcome.show(status(`Removed ${taken(results[0])}: `, el("bdi", {}, what), "."), results.warnings.map(warning));
    } else if (results.options?.some((name) => ["expect", "unchanged_since"].includes(name))) {
      const changed = "The store changed after the preview, so nothing was removed.";
      if (isOpen) previewAgain(problem(`${changed} This is what would go now.`));
      else this.#outcome.show(problem(changed));
    } else {
      this.#outcome.show(problem(results.message));
    }
  }
}
