// Adding typed text, and choosing the model that new text goes into.

import { call, uniqueName, write } from "./api.js";
import { button, counted, el, field, form, problem, status } from "./dom.js";
import { Panel, progressOf } from "./panels.js";
import { chosenModel } from "./state.js";

/** The control that names the model for new text. */
export class ModelChoice {
  #names = el("datalist", { id: `models-${uniqueName()}` });
  #input = el("input", { list: this.#names.id, size: 12, dir: "auto" });
  node = field("Into model", [this.#input, this.#names]);

  /** Offer a store's models, and name the usual one unless another was typed. */
  offer(info) {
    const models = info.models.filter((each) => !each.imported);
    this.#names.replaceChildren(...models.map(({ name }) => el("option", { value: name })));
    this.#input.defaultValue = chosenModel({ models })?.name ?? "default";
  }

  /** Return the model's name. If it would be a new one, ask in a panel first, and return null for no. */
  async confirmed(panel) {
    const [{ models }] = await call("info");
    const name = this.#input.value.trim() || this.#input.defaultValue || "default";
    if (models.length ? models.some((each) => each.name === name) : name === "default") return name;
    return new Promise((resolve) => {
      const answer = (result) => (event) => {
        if (event.detail > 1) return; // the end of a double click, which was meant for another button
        panel.show();
        resolve(result);
      };
      const cancel = button(answer(null), "Cancel");
      panel.show(el("div.question", { role: "group", "aria-label": "A new model" },
        el("p", {}, "There is no model “", el("bdi", {}, name), "”. Create it?"),
        el("div.row", {}, button(answer(name), "Create the model"), cancel)));
      cancel.focus();
    });
  }
}

/** Return what an addition did, in words. */
function described(changes) {
  if (changes.withheld) return "That text was removed from the source of this name, so it stays out. Give it another name.";
  if (changes.unchanged) return "The source of this name has that text already, so nothing was added.";
  return changes.words ? `Added ${counted(changes.words, "word")}.` : "That text has no words that can be counted.";
}

/** Return the form that adds typed text to a model, and calls `refresh` afterwards. */
export function addForm(refresh) {
  const text = el("textarea", { rows: 3, dir: "auto", required: "" });
  const [name, model, outcome] = [el("input", { dir: "auto" }), new ModelChoice(), new Panel()];
  const submit = el("button.primary", {}, "Add");
  let unsure = {}; // a request that may have been done, which the same name makes safe to repeat

  async function add() {
    const [sent, sentName] = [text.value, name.value];
    if (!/[^\p{Z}\p{C}]/u.test(sent)) return outcome.show(problem("Type some text first."));
    const request = { texts: [sent], model: await model.confirmed(outcome) };
    if (!request.model) return;
    const madeUp = unsure.texts?.[0] === sent ? unsure.name : `typed/${new Date().toISOString().slice(0, 19)}Z ${uniqueName()}`;
    request.name = sentName.trim() || madeUp;
    outcome.show(progressOf({}));
    const [changes] = await write("add", request, (progress) => outcome.show(progressOf(progress))).catch((error) => {
      if (error.isUnknown) unsure = request;
      throw error;
    }).finally(refresh);
    unsure = {};
    outcome.show(status(described(changes)));
    if (!changes.words) return;
    // What was typed meanwhile stays.
    if (text.value.startsWith(sent)) text.setRangeText("", 0, sent.length);
    if (name.value === sentName) name.value = "";
  }

  async function addOnce() {
    if (submit.ariaDisabled === "true") return;
    submit.ariaDisabled = true;
    await add().catch((error) => outcome.show(problem(error.message)));
    submit.ariaDisabled = false;
  }

  const node = el("div", {},
    form(addOnce, field("Text, as a sentence a line or as wrapped prose", text),
      el("div.row", {}, field("Source name (optional)", name, "label.grow"), model.node, submit)),
    outcome.node);
  return { node, offer: (info) => model.offer(info) };
}
