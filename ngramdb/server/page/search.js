// The Search view: concordance lines, frequencies, commonest matches, collocates and keywords.

import { call } from "./api.js";
import { concordanceCard } from "./concordance.js";
import { Panel, button, card, chip, counted, el, field, form, note, number, percent, problem, select, setChoices, table } from "./dom.js";
import { download } from "./download.js";
import { Filter, columnsOf, conditions, quoted, where } from "./filter.js";
import { link, visit } from "./state.js";

const ROWS = 12; // of a list, at first
const MOST_BARS = 200;

export function searchView() {
  let state, shownState, columns = [];
  const change = (changes) => visit("search", { ...state, ...changes });
  const submit = () => change({ ...typed(), group: "", skip: 0 });
  const typed = () => ({
    q: pattern.value.trim(), near: near.value.trim(), model: models.value, by: by.value.trim(),
    case: anyCase.checked && "any", regex: regex.checked && "on", ...filter.state,
  });

  const pattern = el("input", { type: "search", dir: "auto", placeholder: "as * as" });
  const near = el("input", { dir: "auto", size: 12 });
  const by = el("input", { list: "columns", size: 14 });
  const [anyCase, regex] = [1, 2].map(() => el("input", { type: "checkbox", onchange: submit }));
  const [models, known, filter] = [select([], "", submit), el("datalist", { id: "columns" }), new Filter()];
  const byField = field("Count by", by);
  const [notice, chart] = [new Panel(), new Panel()];
  const concordance = concordanceCard(change);

  // A word from a list is sought as it is spelled there, whatever it would mean in a pattern.
  const literal = (ngram) => (state.regex ? ngram.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") : ngram.replaceAll("*", "\\*"));
  const linkTo = (key, others) => (row) =>
    el("a", { dir: "auto", href: link("search", { ...state, ...others, [key]: literal(row.ngram), skip: 0 }) }, row.ngram);
  const commonest = listCard("Commonest matches", { Match: "ngram", Count: "count" }, linkTo("q"), "No matches.");
  const collocates = listCard("Collocates", { Word: "ngram", Count: "count", logDice: "score" }, linkTo("near"),
    "No word occurs near this at least five times.");
  const keywords = listCard("Keywords", { Word: "ngram", Here: "count", Elsewhere: "other_count" }, linkTo("q", { near: "" }),
    "No word is more common here than elsewhere.");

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
  }

  async function show(info, given) {
    state = given;
    const names = info.models.filter((each) => !each.imported).map((each) => each.name);
    fillControls(names);
    const model = names.includes(state.model) ? state.model : null;
    notice.show(state.model && !model && problem(`There is no model “${state.model}”, so all are searched.`));
    columns = await columnsOf().catch(() => []);
    if (state !== given) return;
    fillControls(names);

    const grouping = columns.includes(state.by) ? quoted(state.by) : state.by;
    const chosen = conditions(state);
    const inGroup = state.by && state.group ? [[`(${grouping}) IS ?`, parsed(state.group)]] : [];
    const scope = { model, ignore_case: Boolean(state.case), ...where([...chosen, ...inGroup]) };
    if (scope.where || (model && names.length > 1)) keywords.load("keywords", scope);
    else keywords.say("Choose a model or a filter to see what is typical of it.");

    const query = state.q && { ...scope, pattern: state.q, regex: Boolean(state.regex), near: state.near };
    concordance.show(query, state);
    chartCard.hidden = !(query && state.by);
    if (!query) return [commonest, collocates].forEach((list) => list.say("Search for a word or a pattern."));
    commonest.load("search", { ...query, top: true });
    collocates.load("collocations", { ...scope, word: state.q, regex: query.regex });
    const everyGroup = { ...query, where: null, parameters: null, ...where(chosen), by: grouping };
    if (state.by) chart.load(call("search", everyGroup), (groups) => drawChart(groups, state.group, change));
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
    chartCard, concordance.node, el("div.three", {}, commonest.node, collocates.node, keywords.node));
  return { node, show };
}

/** Return a group's value from the JSON in the URL. */
function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

/** Return a bar for each group's frequency. Each is a button that limits the view to its group. */
function drawChart(groups, chosen, change) {
  if (!groups.length) return note("No documents.");
  const most = groups.reduce((top, each) => Math.max(top, each.per_million), 0) || 1;
  const bar = (each) => {
    const group = JSON.stringify(each.group);
    const onclick = () => change({ group: group === chosen ? "" : group, skip: 0 });
    return el("button.group", { type: "button", onclick, "aria-pressed": group === chosen, value: group },
      el("bdi", {}, String(each.group ?? "(none)")),
      el("span.bar", { "--share": percent(each.per_million / most) }),
      el("span.number", {}, number(each.per_million), " ", el("small", {}, `(${number(each.count)})`)));
  };
  const keys = Object.keys(groups[0]);
  // The bars are drawn again when one is chosen, and it should keep the keyboard's focus.
  const focused = document.activeElement.matches(".group") && document.activeElement.value;
  const drawn = groups.slice(0, MOST_BARS).map(bar);
  queueMicrotask(() => drawn.find((each) => each.value === focused)?.focus());
  return [
    note("Matches per million words, with their number. Choose a bar to see its lines.",
      groups.length > MOST_BARS && ` These are the first ${MOST_BARS} of ${counted(groups.length, "group")}.`),
    el("div.scroll.groups", {}, drawn),
    el("div.row", {}, button(() => download("frequencies", [keys, ...groups.map(Object.values)]), "Download CSV"),
      chosen && chip(() => change({ group: "", skip: 0 }), "Show every group")),
  ];
}

/** Return a card that lists a route's first results, and can list more and download them. */
function listCard(title, columns, firstCell, none) {
  const panel = new Panel();
  let again, rows;
  const more = button(() => again(4 * rows.length), "More");
  const save = button(() => download(title.toLowerCase(), [Object.keys(rows[0]), ...rows.map(Object.values)]), "Download CSV");
  const tools = el("div.row", { hidden: "" }, more, save);

  function load(route, request, k = ROWS) {
    again = (wanted) => load(route, request, wanted);
    panel.load(call(route, { ...request, k }), (found) => {
      [rows, tools.hidden, more.hidden] = [found, !found.length, found.length < k];
      const keys = Object.values(columns).slice(1);
      return found.length ? table(Object.keys(columns), found.map((row) => [firstCell(row), ...keys.map((key) => row[key])])) : note(none);
    });
  }

  function say(text) {
    tools.hidden = true;
    panel.show(note(text));
  }

  return { node: card(title, panel.node, tools), load, say };
}
