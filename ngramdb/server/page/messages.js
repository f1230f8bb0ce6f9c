// Rewording the server's messages, whose advice names options that the page has no way to pass.

const OPTION = /\[\[(\w+)\]\]/g;

// For each option that the page has a control for, its name there and what to do with it.
const CONTROLS = {
  by: ["“Count by”"],
  ignore_case: ["“Any case”", "Turn on “Any case” to find every spelling."],
  keep_all: ["“Keep a table’s other columns”"],
  model: ["“Model”", "Choose another model."],
  near: ["“Near”"],
  order: ["“Order”", "Choose another order."],
  readmit: ["“Let removed documents back in”", "To add them again, turn on “Let removed documents back in”."],
  regex: ["“Regular expressions”", "Turn on “Regular expressions” for more."],
  smoothing: ["“Estimator”", "Choose another estimator."],
  text_column: ["the text’s column"],
  update: ["another name", "Give it another name, or remove that source first."],
  where: ["the filter"],
};

/** Return the names of the options that a message mentions. */
export const optionsIn = (message) => [...message.matchAll(OPTION)].map(([, name]) => name);

/** Return a message with its cause, and only the advice that can be followed on the page, less any for the options that are `offered` beside it. */
export function forThePage(message, offered = []) {
  const [cause, ...clauses] = message.split(/(?=; |\. [A-Z])/);
  const kept = clauses.filter((clause) => !/\[\[\w+\]\]| --\w/.test(clause));
  const advice = optionsIn(clauses.join()).map((name) => !offered.includes(name) && CONTROLS[name]?.[1]);
  const text = [cause, ...kept].join("").replace(OPTION, (_, name) => CONTROLS[name]?.[0] ?? name);
  const sentence = text.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase()).replace(/\.?$/, ".");
  return [sentence, ...new Set(advice.filter(Boolean))].join(" ");
}
