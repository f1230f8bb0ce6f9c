// The Try view: a text box, with the scores, suggestions, spelling and class of what is typed.

import { call } from "./api.js";
import { Panel, bars, card, chip, el, field, note, percent, problem, replaceText, select } from "./dom.js";
import { chosenModel, isFile, save } from "./state.js";
import { drawParts, drawScore } from "./surprise.js";

const ESTIMATORS = [
  "kneser-ney", "original-kneser-ney", "absolute", "witten-bell", "good-turing", "interpolated",
  "count-interpolated", "add-delta", "laplace", "mle", "stupid-backoff",
];
const PAUSE_MS = 120; // the panels update once typing has paused this long
const OFFSETS = { offsets: "utf-16" };

export function tryView() {
  const [scores, parts, next, mends, classes, generated] = Array.from({ length: 6 }, () => new Panel());
  const [spelling, classCard] = [card("Spelling", mends.node), card("Class", classes.node)];
  const controls = el("div.row");
  const text = el("textarea", { rows: 3, dir: "auto", placeholder: "Type a sentence…", spellcheck: false, oninput });
  let info, state, typing, suggestedAt;
  for (const event of ["keyup", "click"]) {
    text.addEventListener(event, () => typing || text.selectionEnd === suggestedAt || suggest());
  }

  /** Drop what was offered for the old text, and update the panels once typing pauses. */
  function oninput() {
    for (const panel of [next, mends]) panel.show(note("Working…"));
    generated.show();
    save("try", Object.assign(state, { text: text.value, token: "" }));
    clearTimeout(typing);
    typing = setTimeout(update, PAUSE_MS);
  }

  /** Return the request keys for the chosen model, order and estimator. */
  function choice() {
    const model = chosenModel(info, state.model);
    if (isFile(info)) return {};
    const order = Math.min(Number(state.order) || Infinity, model.ngrams.length);
    return { model: model.name, order, smoothing: model.imported ? null : state.smoothing };
  }

  /** Draw the lists that choose the model, order and estimator, and the Generate button. */
  function drawControls() {
    const model = chosenModel(info, state.model);
    const switcher = (title, key, choices, value) => field(title, select(choices, value, (event) => {
      save("try", Object.assign(state, { [key]: event.target.value }));
      if (key === "model") {
        generated.show();
        drawControls();
        controls.querySelector("select").focus();
      }
      update();
    }));
    const switchers = isFile(info) ? [] : [
      switcher("Model", "model", info.models.map((each) => each.name), model.name),
      switcher("Order", "order", model.ngrams.map((_, i) => i + 1), choice().order),
      ...(model.imported ? [] : [switcher("Estimator", "smoothing", ESTIMATORS, state.smoothing)]),
    ];
    const generate = () => generated.load(call("generate", { ...choice(), max_tokens: 30 }),
      ([sample]) => replaceText(text, sample.text));
    controls.replaceChildren(...switchers, el("button.primary", { onclick: generate }, "Generate"));
  }

  /** Load every panel for the present text. */
  function update() {
    typing = clearTimeout(typing);
    suggest();
    parts.show(note("Choose a token to see what each order adds to its probability."));
    if (!text.value.trim()) {
      scores.show(note("Type a text, or press Generate, to see how much each token surprises the model."));
      for (const panel of [mends, classes]) panel.show(note("Nothing typed yet."));
      return;
    }
    const texts = [text.value];
    scores.load(call("score", { ...choice(), texts, per_token: true }), ([score]) => drawScore(score, state.token, explain));
    if (!spelling.hidden) mends.load(call("correct", { ...choice(), ...OFFSETS, texts }), drawMends);
    if (!classCard.hidden) {
      const { order, smoothing } = choice();
      classes.load(call("classify", { texts, order: Math.min(order, info.order), smoothing }), ([result]) => result.label == null
        ? note("No model knows these words.")
        : bars(result.scores.slice(0, 6).map((each) => [each.label, each.posterior])));
    }
  }

  /** Offer the server's suggestions for the caret, as buttons that apply them. */
  function suggest() {
    suggestedAt = text.selectionEnd;
    next.load(call("suggest", { ...choice(), ...OFFSETS, text: text.value, caret: suggestedAt, k: 8 }), (found) => found.length
      ? el("div.row", {}, found.map((each) => chip(() => replaceText(text, each.new, each.start, each.end),
        el("bdi", {}, each.new.trim()), " ", each.prob >= 0.001 && el("small", {}, percent(each.prob)))))
      : note("The model has nothing to suggest."));
  }

  /** Show what each order adds to the probability of the token at a place. */
  function explain(tokens, place) {
    save("try", Object.assign(state, { token: String(place) }));
    const before = tokens.slice(0, place).map((each) => each.token);
    const context = ["<s>", ...before.slice(before.lastIndexOf("</s>") + 1)];
    const { token } = tokens[place];
    parts.load(call("prob", { ...choice(), word: [token], context, explain: true }), ([found]) => drawParts(token, found));
  }

  /** Return a button for each spelling correction and its alternatives, which applies it to the text. */
  function drawMends([{ edits, corrected }]) {
    if (!edits.length) return note("No spelling corrections to suggest.");
    const offer = (edit, word, ...label) => el(word === edit.new ? "button.chip" : "button.chip.other",
      { onclick: () => replaceText(text, word, edit.start, edit.end) }, label, el("bdi", {}, word));
    return [
      el("div.scroll", {}, edits.map((edit) => el("div.row", {},
        offer(edit, edit.new, el("s", {}, edit.old), " → "), edit.alternatives.map((word) => offer(edit, word))))),
      edits.length > 1 && el("div.row", {}, chip(() => replaceText(text, corrected), "Correct all")),
    ];
  }

  function show(...given) {
    [info, state] = given;
    // Only whole words can be corrected.
    spelling.hidden = !["words", "whitespace", "verbatim"].includes(info.tokenizer);
    classCard.hidden = info.models.filter((model) => model.tokens).length < 2;
    const { token, text: wanted = "" } = state;
    if (text.value && text.value !== wanted) replaceText(text, wanted);
    else if (text.value !== wanted) text.value = wanted;
    state.token = token;
    const { name } = chosenModel(info, state.model);
    generated.show(state.model && state.model !== name && problem(`There is no model “${state.model}”, so this is “${name}”.`));
    drawControls();
    update();
  }

  const node = el("div.stack", {},
    el("section.card", {}, field("Text", text), controls, generated.node),
    el("div.columns.aside-first", {},
      el("div.stack", {}, card("Surprise", scores.node), card("Each order’s part", parts.node)),
      el("div.stack", {}, card("Suggestions", next.node), spelling, classCard)));
  return { node, show };
}
