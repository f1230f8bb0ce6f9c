// Drawing a text's tokens shaded by their surprise, and the parts of one token's probability.

import { bars, direction, el, figures, note, number } from "./dom.js";

const LEAST_RANGE = 3; // as -log10 p: the darkest shade is for one in a thousand, or rarer

/**
 * Return a text's totals, and a button for each token that calls `explain(tokens, place)`.
 * The token at the place `chosen` is explained at once.
 */
export function drawScore(score, chosen, explain) {
  const tokens = score.per_token ?? [];
  const surprises = tokens.map((token) => -(token.log10_prob ?? -Infinity));
  // The shades span this text's own range, so that they differ however surprising it is.
  const most = surprises.filter(Number.isFinite).reduce((a, b) => Math.max(a, b), LEAST_RANGE);
  const buttons = tokens.map((token, place) => el(`button.token${token.oov ? ".unknown" : ""}`, {
    "--surprise": 0.04 + 0.8 * Math.min(surprises[place] / most, 1) ** 1.5,
    title: `probability ${number(token.prob)}`,
    dir: "auto",
    tabindex: place ? -1 : 0,
    onclick: () => choose(place),
  }, token.token));

  function choose(place) {
    buttons.forEach((button, other) => {
      button.ariaPressed = other === place;
      button.tabIndex = other === place ? 0 : -1;
    });
    explain(tokens, place);
  }

  /** Move among the tokens with the arrow keys, since Tab passes them all in one step. */
  function onkeydown(event) {
    const [from, forward] = [buttons.indexOf(event.target), dir === "rtl" ? -1 : 1];
    const places = { ArrowRight: from + forward, ArrowLeft: from - forward, ArrowDown: from + 1, ArrowUp: from - 1, Home: 0, End: buttons.length - 1 };
    if (!buttons[places[event.key]]) return;
    event.preventDefault();
    choose(places[event.key]);
    buttons[places[event.key]].focus();
  }

  if (/^\d+$/.test(chosen) && Number(chosen) < tokens.length) choose(Number(chosen));
  // JSON has no infinity, so a probability of 0 comes as null.
  const isImpossible = surprises.includes(Infinity);
  const totals = isImpossible ? [Infinity, -Infinity] : [score.perplexity, score.log10_prob];
  const dir = direction(score.text);
  return [
    figures({ Perplexity: totals[0], "log₁₀ probability": totals[1], Tokens: score.tokens, Unknown: score.oovs }),
    el("div.tokens", { dir, role: "toolbar", "aria-label": "Tokens", onkeydown }, buttons),
    el("div.legend.note", {}, "expected", el("i"), `one in ${(10 ** most).toLocaleString("en", { maximumSignificantDigits: 1 })}`),
    score.oovs > 0 && note("Unknown words are underlined."),
  ];
}

/** Return a bar chart of each order's share of a word's probability. */
export function drawParts(word, explanation) {
  const label = (term) => {
    if (!term.order) return ["Uniform", el("small", {}, "the same for every word")];
    const seen = term.listed == null
      ? `${number(term.count)} of ${number(term.context_count)}${term.adjusted ? " contexts" : ""}`
      : term.listed ? "listed" : "absent";
    return [`Order ${term.order}: `, el("bdi", {}, `${term.context} ${word}`.trim()), el("small", {}, seen)];
  };
  return [
    el("p", {}, el("strong", {}, el("bdi", {}, word)), ` has probability ${number(explanation.prob)}.`),
    bars(explanation.terms.map((term) => [label(term), term.share])),
  ];
}
