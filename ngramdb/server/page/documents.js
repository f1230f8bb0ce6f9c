// A table of documents, each of which opens to show all of its text.

import { call } from "./api.js";
import { chip, direction, el, fieldsText, note, table } from "./dom.js";
import { Panel } from "./panels.js";

export const EXCERPT = 200; // characters

export const isUnnamed = (name) => name.startsWith("unnamed:");

/** Return the request keys for the documents of one source. */
export const ofSource = (model, source) => ({ model, where: "documents.source = ?", parameters: [source] });

/** Return a table of documents that were listed with `EXCERPT` characters of their text. */
export function documentTable(found) {
  const place = (each) => el("bdi.name", {}, `${isUnnamed(each.source) ? "unnamed" : each.source}, no.\u00a0${each.number}`);
  return table(["Text", "Document", "Fields"], found.map((each) => [textOf(each), place(each), fieldsText(each.fields)]));
}

function textOf({ model, source, number, text }) {
  const passage = (shown) => el("div.text", { dir: direction(shown) }, shown);
  if ([...text].length < EXCERPT) return passage(text);
  const panel = new Panel();
  const request = ofSource(model, source);
  request.where += ` AND documents.number = ${number}`;
  const excerpt = () => panel.show(passage(`${text}…`), chip(whole, "Read all"));
  const whole = () => panel.load(call("documents", request), ([found]) => (found?.text.startsWith(text)
    ? [el("div.scroll.whole", { tabindex: 0 }, passage(found.text)), chip(excerpt, "Show less")]
    : note("This document has changed or gone. List the documents again.")));
  excerpt();
  return panel.node;
}
