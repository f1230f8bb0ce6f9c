// The page's entry point, which shows the view that the URL names.

import { call, hasToken, setToken } from "./api.js";
import { Panel, card, el, field, form, note, problem } from "./dom.js";
import { searchView } from "./search.js";
import { sqlView } from "./sql.js";
import { isFile, read, save } from "./state.js";
import { storeView } from "./store.js";
import { tryView } from "./try.js";

// Each makes a view: its `node`, and a function that shows it for a store's description and a state.
const MAKERS = new Map([["try", tryView], ["search", searchView], ["sql", sqlView], ["store", storeView]]);
const views = new Map(); // those that are not shown stay in the page, so that drafts and undo do too
const notice = new Panel();
const main = document.querySelector("main");
notice.node.id = "notice";
main.replaceChildren(notice.node);

/** Fetch the store's description and show the current view, or else say why it can't be shown. */
function show() {
  const { view, state } = read();
  const name = MAKERS.has(view) ? view : "try";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash.split("?")[0] === `#${name}` ? "page" : null;
  }
  for (const [other, { node }] of views) if (other !== name) node.hidden = true;
  const described = call("info").catch((error) => {
    if (error.status !== 401) throw error;
    return [];
  });
  notice.load(described, ([info]) => {
    const obstacle = info ? obstacleTo(name, info) : tokenForm();
    if (views.has(name)) views.get(name).node.hidden = Boolean(obstacle);
    if (obstacle) return obstacle;
    document.title = `${info.path} · ngramdb`;
    document.querySelector("#served").textContent = `${info.path} · order ${info.order}`;
    if (!views.has(name)) main.append(views.set(name, MAKERS.get(name)()).get(name).node);
    save(name, state);
    views.get(name).show(info, state);
    return null;
  });
}

/** Return a card that says why a view is of no use for what is served, or else null. */
function obstacleTo(name, info) {
  if (isFile(info) && ["search", "sql"].includes(name)) {
    return card("This needs a store", note("A model file keeps neither text nor counts."));
  }
  if (!info.models.length && ["try", "search"].includes(name)) {
    return card("The store has no text yet", note(el("a", { href: "#store" }, "Add some"), ", or run ngramdb ingest."));
  }
  return null;
}

/** Return the form that asks for the server's token. */
function tokenForm() {
  const input = el("input", { type: "password", required: "" });
  const enter = () => {
    setToken(input.value.trim());
    show();
  };
  queueMicrotask(() => input.focus());
  return card("This server needs its token",
    hasToken() ? problem("That token was refused.") : note("Ask the person who runs this server for the token."),
    form(enter, el("div.row", {}, field("Token", input, "label.grow"), el("button.primary", {}, "Enter"))));
}

// Not hashchange, which comes later: a reply for the old URL could overwrite the new one before it.
addEventListener("popstate", show);
show();
