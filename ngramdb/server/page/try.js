// The Try view: a text box, with the scores, suggestions, spelling and class of what is typed.

import { call } from "./api.js";
import { bars, card, chip, el, field, note, percent, problem, replaceText, select } from "./dom.js";
import { Panel } from "./panels.js";
import { chosenModel, isFile, save } from "./state.js";
import { drawParts, drawScore } from "./surprise.js";

const ESTIMATORS = [
  "kneser-ney", "original-kneser-ney", "absolute", "witten-bell", "good-turing", "interpolated",
  "count-interpolated", "add-delta", "laplace", "mle", "stupid-backoff",
];
const PAUSE_MS = 120; // the panels update once typing has paused this long
const KNOWN = "SELECT 1 FROM ngrams_1 WHERE w1 IN (SELECT value FROM json_each(?)) AND count > 0 LIMIT 1";
const OFFSETS = { offsets: "utf-16" };

export function tryView() {
  const [scores, parts, next, mends, classes, generated] = Array.from({ length: 6 }, () => new Panel());
  const [spelling, classCard] = [card("Spelling", mends.node), card("Class", classes.node)];
  const controls = el("div.row");
  const text = el("textarea", { rows: 3, dir: "auto", placeholder: "Type a sentence…", spellcheck: false, oninput });
  const declined = new Set(); // the corrections that “Correct all” leaves out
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
    return { model: model.name, order, smoothing: (!model.imported && state.smoothing) || null };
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
      ...(model.imported ? [] : [switcher("Estimator", "smoothing", ESTIMATORS, state.smoothing || model.advised_smoothing)]),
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
    const scored = call("score", { ...choice(), texts, per_token: true });
    scores.load(scored, ([score]) => drawScore(score, state.token, explain));
    if (!spelling.hidden) mends.load(call("correct", { ...choice(), ...OFFSETS, texts }), drawMends);
    if (!classCard.hidden) {
      const { order, smoothing } = choice();
      const ranked = call("classify", { texts, order: Math.min(order, info.order), smoothing });
      classes.load(Promise.all([ranked, scored.then(hasKnownWord)]), ([[result], isKnown]) => {
        if (!isKnown) return note("No model knows any of these words, so there is nothing to go by.");
        if (result.label == null) return note("Under this estimator, every model gives the text a probability of 0. Choose another estimator.");
        return bars(result.scores.slice(0, 6).map((each) => [each.label, each.posterior]));
      });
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
  function drawMends([{ text: typed, edits }]) {
    if (!edits.length) return note("No spelling corrections to suggest.");
    const offer = (edit, word, ...label) => el(word === edit.new ? "button.chip" : "button.chip.other",
      { onclick: () => replaceText(text, word, edit.start, edit.end) }, label, el("bdi", {}, word));
    // An edit is known by its line and its place among the same words there, which other edits don't change.
    const keys = new Map(edits.map((edit) => {
      const lines = typed.slice(0, edit.start).split("\n");
      return [edit, [lines.length, lines.at(-1).split(edit.old).length, edit.old].join()];
    }));
    const box = (edit) => el("input", {
      type: "checkbox", checked: declined.has(keys.get(edit)) ? null : "", "aria-label": `Include ${edit.old}`,
      onchange: ({ target }) => declined[target.checked ? "delete" : "add"](keys.get(edit)),
    });
    const correctAll = () => replaceText(text, edits.filter((edit) => !declined.has(keys.get(edit)))
      .reduceRight((result, edit) => result.slice(0, edit.start) + edit.new + result.slice(edit.end), typed));
    return [
      el("div.scroll.mends", {}, edits.map((edit) => el("div.chips", {}, edits.length > 1 && box(edit),
        offer(edit, edit.new, el("s", {}, edit.old), " → "), edit.alternatives.map((word) => offer(edit, word))))),
      edits.length > 1 && el("div.row.tools", {}, chip(correctAll, "Correct all"), el("span.note", {}, "Those that are ticked.")),
    ];
  }

  /** Drop what a URL asks for that doesn't exist, and return a message for each. */
  function mistakes() {
    const { name } = chosenModel(info, state.model);
    const found = [];
    if (state.model && state.model !== name) found.push(["model", `There is no model “${state.model}”, so this is “${name}”.`]);
    if (state.smoothing && !ESTIMATORS.includes(state.smoothing)) found.push(["smoothing", `There is no estimator “${state.smoothing}”, so this is the usual one.`]);
    if (state.order && !/^[1-9]\d*$/.test(state.order)) found.push(["order", `There is no order “${state.order}”, so this is the highest.`]);
    for (const [key] of found) delete state[key];
    return found.map(([, message]) => problem(message));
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
    generated.show(mistakes());
    drawControls();
    update();
  }

  const node = el("div.stack", {},
    el("section.card", {}, field("Text", text), controls, generated.node),
    el("div.columns.aside-first", {},
      el("div.stack", {}, card("Surprise", scores.node), card("Each order’s part", parts.node)),
      el("div.stack", {}, card("Suggestions", next.node), spelling, classCard)));
  return { node, show, expire: () => [next, mends].forEach((panel) => panel.expire()) };
}

/** Return whether any model has seen a word of a scored text. Punctuation and a sentence's end are no evidence. */
async function hasKnownWord([{ per_token: tokens }]) {
  const words = (tokens ?? []).filter(({ token }) => token !== "</s>" && /[\p{L}\p{N}\p{So}]/u.test(token));
  if (words.some(({ oov }) => !oov)) return true;
  return (await call("sql", { query: KNOWN, parameters: [JSON.stringify(words.map(({ token }) => token))] })).length > 0;
}
