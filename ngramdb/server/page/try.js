// The Try view: a text box, with the scores, next words, spelling and class of what is typed.

import { call } from "./api.js";
import { Panel, bars, card, chip, el, field, figures, note, number, percent, select } from "./dom.js";
import { chosenModel, isFile, save } from "./state.js";

const ESTIMATORS = [
  "kneser-ney", "original-kneser-ney", "absolute", "witten-bell", "good-turing", "interpolated",
  "count-interpolated", "add-delta", "laplace", "mle", "stupid-backoff",
];
const MOST_SURPRISE = 6; // as -log10 p, so the darkest shade is for one in a million
const PAUSE_MS = 120; // the panels update once typing has paused this long

/** Return the view's elements, given the store's description and the state in the URL. */
export function tryView(info, state) {
  const [scores, parts, next, mends, classes, generated] = Array.from({ length: 6 }, () => new Panel());
  const classifies = info.models.filter((model) => model.tokens).length > 1;
  const controls = el("div.row");
  let typing;
  const oninput = () => {
    for (const panel of [next, mends]) panel.expire();
    clearTimeout(typing);
    typing = setTimeout(() => text.isConnected && setText(text.value), PAUSE_MS);
  };
  const text = el("textarea", { rows: 3, placeholder: "Type a sentence…", spellcheck: false, oninput });
  text.value = state.text ?? "";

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
      state[key] = event.target.value;
      if (key === "model") {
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
    const generate = () => generated.load(call("generate", { ...choice(), max_tokens: 30 }), ([sample]) => {
      if (text.isConnected) setText(sample.text);
    });
    controls.replaceChildren(...switchers, el("button.primary", { onclick: generate }, "Generate"));
  }

  /** Put a text in the box, forget the chosen token, and update the panels. */
  function setText(value) {
    if (text.value !== value) text.value = value;
    generated.show();
    Object.assign(state, { text: value, token: "" });
    update();
  }

  /** Save the state in the URL, and load every panel for the present text. */
  function update() {
    save("try", state);
    suggest();
    parts.show(note("Choose a token to see what each order adds to its probability."));
    if (!text.value.trim()) {
      scores.show(note("Type a text, or press Generate, to see how much each token surprises the model."));
      for (const panel of [mends, classes]) panel.show(note("Nothing typed yet."));
      return;
    }
    const texts = [text.value];
    scores.load(call("score", { ...choice(), texts, per_token: true }), drawScore);
    mends.load(call("correct", { ...choice(), texts }), drawMends);
    if (classifies) {
      classes.load(call("classify", { texts }), ([result]) => result.label == null
        ? note("No model knows these words.")
        : bars(result.scores.slice(0, 6).map((each) => [each.label, each.posterior])));
    }
  }

  /** Offer completions of the last word, or else next words, as buttons that append them. */
  function suggest() {
    const line = text.value.slice(text.value.lastIndexOf("\n") + 1);
    const spaced = info.tokenizer !== "chars" && !info.tokenizer.includes(":");
    const append = (token, replaced) => {
      const kept = text.value.slice(0, text.value.length - replaced.length);
      const gap = spaced && /\S$/.test(kept) && !replaced ? " " : "";
      setText(kept + gap + token.replace(/^[Ġ▁]|<sp>/, " ") + (spaced ? " " : ""));
      text.focus();
    };
    const offers = async (before, prefix, k) => {
      const context = spaced ? `<s> ${before}` : before;
      const found = await call("predict", { ...choice(), context, prefix, k, words_only: spaced });
      return found.map((each) => ({ ...each, prefix }));
    };
    // Complete the last word if the model expects it to go on. Otherwise offer the next word.
    const begun = (spaced && line.match(/\p{L}+$/u)?.[0]) || "";
    const request = (async () => {
      const endings = begun ? await offers(line.slice(0, -begun.length), begun, 8) : [];
      const goesOn = endings.length && endings[0].token.length > begun.length;
      return goesOn ? endings : offers(line, "", 8);
    })();
    next.load(request, (found) => found.length
      ? el("div.row", {}, found.map(({ token, prob, prefix }) =>
        chip(() => append(token, prefix), token, el("small", {}, percent(prob)))))
      : note("The model has no next word to suggest."));
  }

  /** Return a text's totals, and a button for each token, shaded by its surprise. */
  function drawScore([score]) {
    const tokens = score.per_token ?? [];
    const buttons = tokens.map((token, place) => el(`button.token${token.oov ? ".unknown" : ""}`, {
      "--surprise": 0.04 + 0.8 * Math.min(-(token.log10_prob ?? -Infinity) / MOST_SURPRISE, 1),
      title: `probability ${number(token.prob)}`,
      onclick: () => choose(place),
    }, token.token));
    /** Select the token at this place, and show what each order adds to its probability. */
    function choose(place) {
      state.token = String(place);
      save("try", state);
      buttons.forEach((button, other) => { button.ariaPressed = other === place; });
      const before = tokens.slice(0, place).map((each) => each.token);
      const context = ["<s>", ...before.slice(before.lastIndexOf("</s>") + 1)];
      const word = tokens[place].token;
      parts.load(call("prob", { ...choice(), word, context, explain: true }), ([found]) => drawParts(word, found));
    }
    if (state.token && tokens[state.token]) choose(Number(state.token));
    return [
      figures({ Perplexity: score.perplexity, "log₁₀ probability": score.log10_prob, Tokens: score.tokens, Unknown: score.oovs }),
      el("div.tokens", {}, buttons),
      el("div.legend.note", {}, "expected", el("i"), "one in a million"),
      score.oovs > 0 && note("Unknown words are underlined."),
    ];
  }

  /** Return a button for each spelling correction, which applies it to the text. */
  function drawMends([result]) {
    if (!result.edits.length) return note("No spelling corrections to suggest.");
    // The server counts characters, where a string's own indices count UTF-16 units.
    const apply = (edit) => setText([...result.text].toSpliced(edit.start, edit.end - edit.start, edit.new).join(""));
    return el("div.row", {},
      result.edits.map((edit) => chip(() => apply(edit), el("s", {}, edit.old), " → ", edit.new)),
      result.edits.length > 1 && chip(() => setText(result.corrected), "Correct all"));
  }

  drawControls();
  update();
  return [
    el("section.card", {}, field("Text", text), controls, generated.node),
    el("div.columns", {},
      el("div.stack", {}, card("Surprise", scores.node), card("Each order’s part", parts.node)),
      el("div.stack", {}, card("Next word", next.node), card("Spelling", mends.node),
        classifies && card("Class", classes.node))),
  ];
}

/** Return a bar chart of each order's share of a word's probability. */
function drawParts(word, explanation) {
  const label = (term) => {
    if (!term.order) return ["Uniform", el("small", {}, "the same for every word")];
    const seen = term.listed == null
      ? `${number(term.count)} of ${number(term.context_count)}${term.adjusted ? " contexts" : ""}`
      : term.listed ? "listed" : "absent";
    return [`Order ${term.order}: ${term.context} ${word}`, el("small", {}, seen)];
  };
  return [
    el("p", {}, el("strong", {}, word), ` has probability ${number(explanation.prob)}.`),
    bars(explanation.terms.map((term) => [label(term), term.share])),
  ];
}
