// The Search view: concordance lines, frequencies, commonest matches and n-grams, collocates and keywords.

import { call, parseExactly } from "./api.js";
import { concordanceCard } from "./concordance.js";
import { button, card, chip, el, field, form, note, number, percent, problem, select, setChoices, table, valueText } from "./dom.js";
import { Filter, columnsOf, conditions, escapedForRegex, quoted, where } from "./filter.js";
import { Pages, Panel, downloader } from "./panels.js";
import { chosenModel, link, visit } from "./state.js";

const ROWS = 12; // of a list, at first
const LENGTHS = ["1", "2", "3", "4", "5", "6"];
const RANKS = { group: "Value", per_million: "Frequency", count: "Matches" };

export function searchView() {
  let state, shownState, filledWith, server, columns = [];
  const submit = () => change({ group: "", skip: 0, groups: 0 });
  const typed = () => ({
    q: pattern.value.trim(), near: near.value.trim(), model: models.value, by: by.value.trim(),
    case: anyCase.checked && "any", regex: regex.checked && "on", ...filter.state,
  });

  /** Go to the state that the controls show, with some changes. Another query starts from its first page. */
  function change(changes) {
    const isSame = JSON.stringify(typed()) === filledWith;
    visit("search", { ...state, ...typed(), ...changes, ...(isSame ? {} : { group: "", skip: 0, groups: 0 }) });
  }

  /** Bring the lines into view, since on a small screen they are far from whatever chose them. */
  const reveal = () => concordance.node.scrollIntoView({ block: "nearest" });

  const pattern = el("input", { type: "search", dir: "auto", placeholder: "as * as" });
  const near = el("input", { dir: "auto", size: 12 });
  const by = el("input", { list: "columns", size: 14 });
  const [anyCase, regex] = [1, 2].map(() => el("input", { type: "checkbox", onchange: submit }));
  const [models, known, filter] = [select([], "", submit), el("datalist", { id: "columns" }), new Filter()];
  const byField = field("Count by", by);
  const [notice, chart] = [new Panel(), new Pages(100, "group")];
  const rankers = Object.entries(RANKS).map(([rank, title]) =>
    el("button.chip", { type: "button", value: rank, onclick: () => change({ rank, groups: 0 }) }, title));
  chart.buttons.before(el("span.chips", { role: "group", "aria-label": "Sort the groups by" }, el("span.note", {}, "Sort by"), rankers));
  const concordance = concordanceCard(change);

  // A word from a list is sought as it is spelled there, whatever it would mean in a pattern.
  const literal = (ngram) => (state.regex ? escapedForRegex(ngram) : ngram.replaceAll("*", "\\*"));
  const linkTo = (key, others) => (row) =>
    el("a", { dir: "auto", onclick: reveal, href: link("search", { ...state, ...others, [key]: literal(row.ngram), skip: 0 }) }, row.ngram);
  const commonest = listCard("Commonest matches", { Match: "ngram", Count: "count" }, linkTo("q"), "No matches.");
  const collocates = listCard("Collocates", { Word: "ngram", Count: "count", logDice: "score" }, linkTo("near"),
    "No word occurs near this at least five times.");
  const keywords = listCard("Keywords", { Word: "ngram", Here: "count", Elsewhere: "other_count" }, linkTo("q", { near: "" }),
    "No word is more common here than elsewhere.");
  const length = select(LENGTHS, "", () => change({ n: length.value }));
  const counter = select([], "", () => change({ of: counter.value }));
  const counterField = field("Of model", counter);
  const ngrams = listCard("Commonest n-grams", { "N-gram": "ngram", Count: "count" }, linkTo("q", { near: "" }),
    "There are none of this length.", el("div.row", {}, field("Words", length), counterField));
  const lists = [commonest, collocates, ngrams, keywords];

  /** Put a state in the controls, unless it is the one that they were last given: they may hold a draft. */
  function fillControls(names) {
    const isNew = JSON.stringify(shownState) !== JSON.stringify(state);
    const values = isNew ? (shownState = state) : typed();
    [pattern.value, near.value, by.value] = [values.q ?? "", values.near ?? "", values.by ?? ""];
    [anyCase.checked, regex.checked] = [Boolean(values.case), Boolean(values.regex)];
    setChoices(models, [["", "All"], ...names], values.model);
    known.replaceChildren(...columns.map((value) => el("option", { value })));
    byField.hidden = !columns.length;
    filter.show(columns, values);
    if (isNew) filledWith = JSON.stringify(typed());
  }

  async function show(info, given, able) {
    [state, server] = [given, able];
    const withText = info.models.filter((each) => !each.imported);
    const names = withText.map((each) => each.name);
    fillControls(names);
    const model = names.includes(state.model) ? state.model : null;
    notice.show(state.model && !model && problem(`There is no model “${state.model}”, so all are searched.`));
    columns = await columnsOf().catch(() => columns);
    if (state !== given) return;
    fillControls(names);

    const grouping = columns.includes(state.by) ? quoted(state.by) : state.by;
    const chosen = conditions(state);
    const inGroup = state.by && state.group ? [[`in_group(${grouping}\n, ?)`, parsed(state.group)]] : [];
    const documents = where([...chosen, ...inGroup]);
    const scope = { model, ignore_case: Boolean(state.case), ...documents };
    if (scope.where || (model && names.length > 1)) keywords.load("keywords", scope, server.rows);
    else keywords.say("Choose a model or a filter to see what is typical of it.");

    length.value = LENGTHS.includes(state.n) ? state.n : "2";
    setChoices(counter, names, model ?? chosenModel({ models: withText }, state.of)?.name);
    counterField.hidden = Boolean(model) || names.length < 2;
    ngrams.load("top", { ...documents, model: counter.value || null, order: Number(length.value), words_only: true }, server.rows);

    const query = state.q && { ...scope, pattern: state.q, regex: Boolean(state.regex), near: state.near };
    concordance.show(query, state);
    chartCard.hidden = !(query && state.by);
    if (chartCard.hidden) chart.show();
    if (!query) return [commonest, collocates].forEach((list) => list.say("Search for a word or a pattern."));
    commonest.load("search", { ...query, top: true }, server.rows);
    collocates.load("collocations", { ...scope, word: state.q, regex: query.regex }, server.rows);
    if (state.by) loadChart({ ...query, where: null, parameters: null, ...where(chosen), by: grouping });
  }

  /** Show a page of bars. Unless asked otherwise, sources are ranked by frequency, and other groups by value. */
  function loadChart(request) {
    const rank = Object.hasOwn(RANKS, state.rank) ? state.rank : state.by === "source" ? "per_million" : "group";
    for (const each of rankers) each.ariaPressed = each.value === rank;
    const fetch = async (skip, k) => {
      const found = await call("search", { ...request, rank, skip, k });
      const [{ groups, ...figures }] = found;
      return Object.assign(groups, figures, { warnings: found.warnings });
    };
    const choose = (group) => {
      change({ group, skip: 0 });
      if (group) reveal();
    };
    chart.load(fetch, (groups) => drawChart(groups, state.group, choose, request), state.groups, (groups) => change({ groups }));
  }

  const chartCard = card("Frequency", chart.node);
  const node = el("div.stack", {},
    el("section.card", {},
      form(submit,
        el("div.row", {}, field("Pattern", pattern, "label.grow"), field("Near", near), field("Model", models), el("button.primary", {}, "Search")),
        el("div.row", {}, filter.nodes, byField, known,
          el("label.switch", {}, anyCase, "Any case"), el("label.switch", {}, regex, "Regular expressions"))),
      note("Near limits the lines and the chart. * matches any one token, win* any that starts with “win”, and *ness any that ends in “ness”. <s> and </s> match the start and end of a sentence."),
      notice.node),
    chartCard, concordance.node, el("div.lists", {}, lists.map((list) => list.node)));
  return { node, show, expire: () => [concordance, chart, ...lists].forEach((each) => each.expire()) };
}

/** Return a group's value from the JSON in the URL. */
function parsed(text) {
  try {
    return parseExactly(text);
  } catch {
    return text;
  }
}

/** Return a bar for each group's frequency. Each is a button that limits the view to its group. */
function drawChart(groups, chosen, choose, request) {
  if (!groups.length) return note("No documents.");
  const bar = (each) => {
    const group = JSON.stringify(each.group);
    return el("button.group", { type: "button", onclick: () => choose(group === chosen ? "" : group), "aria-pressed": group === chosen, value: group },
      el("bdi", {}, valueText(each.group ?? "(none)")),
      el("span.bar", { "--share": percent(each.per_million / (groups.highest || 1)) }),
      el("span.number", {}, number(each.per_million), " ", el("small", {}, `(${number(each.count)})`)));
  };
  // The bars are drawn again when one is chosen, and it should keep the keyboard's focus.
  const focused = document.activeElement.matches(".group") && document.activeElement.value;
  const drawn = groups.map(bar);
  queueMicrotask(() => drawn.find((each) => each.value === focused)?.focus({ preventScroll: true }));
  return [
    el("div.scroll.groups", {}, drawn),
    el("div.row.tools", {}, el("span.note", {}, "Matches per million words, with their number. Choose a bar to see its lines."),
      chosen && chip(() => choose(""), "Show every group"), downloader("frequencies", "search", request)),
  ];
}

/** Return a card that lists a route's first results, and can list more and download them. */
function listCard(title, columns, firstCell, none, controls) {
  const panel = new Panel();
  const keys = Object.values(columns).slice(1);

  function load(route, request, most, k = Math.min(ROWS, most)) {
    const more = () => load(route, request, most, Math.min(4 * k, most));
    panel.load(call(route, { ...request, k }), (found) => (found.length ? [
      table(Object.keys(columns), found.map((row) => [firstCell(row), ...keys.map((key) => row[key])])),
      el("div.row", {}, found.length === k && k < most && button(more, "More"), downloader(title.toLowerCase(), route, { ...request, k })),
    ] : note(none)));
  }

  return { node: card(title, controls, panel.node), load, say: (text) => panel.show(note(text)), expire: () => panel.expire() };
}
