// Changing the store: the form that adds text, and the preview that comes before a removal.

import { call } from "./api.js";
import { Panel, button, counted, el, field, form, note, number } from "./dom.js";

const NAMES_SHOWN = 5;

const status = (text) => el("p", { role: "status" }, text);

/** Return a name that depends only on a text, so that sending it twice adds it once. */
function nameFor(text) {
  let hash = 0xcbf29ce484222325n; // FNV-1a
  for (const byte of new TextEncoder().encode(text)) hash = BigInt.asUintN(64, (hash ^ BigInt(byte)) * 0x100000001b3n);
  return `typed/${[...text.replace(/[\s/\\]+/g, " ").trim()].slice(0, 30).join("")} ${hash.toString(36)}`;
}

/** Return what an addition did, in words. */
function described(changes) {
  if (changes.unchanged) return "That text is there already, so nothing was added.";
  return changes.words ? `Added ${counted(changes.words, "word")}.` : "That text has no words.";
}

/** Return the form that adds typed text to a model, and calls `refresh` afterwards. */
export function addForm(usualModel, refresh) {
  const text = el("textarea", { rows: 3, dir: "auto", required: "" });
  const [name, model] = [el("input", { dir: "auto" }), el("input", { value: usualModel })];
  const [submit, outcome] = [el("button.primary", {}, "Add"), new Panel()];

  async function add() {
    const [sent, sentName] = [text.value, name.value];
    const request = { texts: [sent], name: sentName || nameFor(sent), model: model.value || null };
    submit.disabled = true;
    await outcome.load(call("add", request).finally(refresh), ([changes]) => {
      // What was typed meanwhile stays.
      if (text.value.startsWith(sent)) text.setRangeText("", 0, sent.length);
      if (name.value === sentName) name.value = "";
      return status(described(changes));
    });
    submit.disabled = false;
  }

  return [
    form(add, field("Text, a sentence a line", text),
      el("div.row", {}, field("Source name (optional)", name, "label.grow"), field("Into model", model), submit)),
    outcome.node,
  ];
}

/** Show in a panel what a request to remove `what` would take, with a button that carries it out. */
export function removal(panel, what, request, refresh) {
  const taken = (changes) => [
    changes.removed && counted(changes.removed, "source"),
    changes.removed_documents && counted(changes.removed_documents, "document"),
  ].filter(Boolean).join(" and ") || "nothing";
  const remove = () => panel.load(call("remove", request).finally(refresh), ([changes]) => status(`Removed ${taken(changes)}.`));
  panel.show(note("Working…"));
  panel.load(call("remove", { ...request, dry_run: true }), ([changes]) => {
    const { planned } = changes;
    const cancel = button(() => panel.show(), "Cancel");
    queueMicrotask(() => cancel.focus());
    return el("div.preview", { role: "group", "aria-label": "What will go" },
      el("p", {}, "Removing ", el("bdi", {}, what), ` takes ${taken(changes)}:`),
      el("ul", {}, planned.slice(0, NAMES_SHOWN).map((each) =>
        el("li", {}, each.change === "removed" ? "all of " : "part of ", el("bdi", {}, each.name), " in ", el("bdi", {}, each.model))),
      planned.length > NAMES_SHOWN && el("li", {}, `and ${number(planned.length - NAMES_SHOWN)} more`)),
      el("div.row", {}, el("button.danger", { type: "button", onclick: remove }, "Remove for good"), cancel));
  });
}
