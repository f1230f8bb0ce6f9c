// The page's entry point, which shows the view that the URL names.

import { abilities, call, hasToken, setToken } from "./api.js";
import { card, el, field, form, note, problem } from "./dom.js";
import { Panel } from "./panels.js";
import { searchView } from "./search.js";
import { sqlView } from "./sql.js";
import { hasText, isFile, read, save, visit } from "./state.js";
import { storeView } from "./store.js";
import { tryView } from "./try.js";
import { filesIn } from "./uploads.js";

const MADE_TOKEN = /#token=([\w-]+)$/; // as in the address that `serve --write` prints

// Each makes a view: its `node`, a function that shows it for a store's description and a state, and
// one that marks what it shows as out of date.
const MAKERS = new Map([["try", tryView], ["search", searchView], ["sql", sqlView], ["store", storeView]]);
const views = new Map(); // those that are not shown stay in the page, so that drafts and undo do too
const notice = new Panel();
const main = document.querySelector("main");
let server; // what it can do, which only a restart changes
notice.node.id = "notice";
main.replaceChildren(notice.node);

function viewNamed(name) {
  if (!views.has(name)) main.append(views.set(name, MAKERS.get(name)()).get(name).node);
  return views.get(name);
}

/** Fetch the store's description and show the current view, or else say why it can't be shown. */
function show() {
  const [, made] = location.hash.match(MADE_TOKEN) ?? [];
  if (made) {
    setToken(made);
    history.replaceState(null, "", location.pathname + location.search);
  }
  const { view, state } = read();
  for (const [name, each] of views) {
    if (name === view || !view) each.expire();
    if (name !== view) each.node.hidden = true;
  }
  const described = Promise.all([call("info"), server && view !== "store" ? server : abilities()]);
  notice.load(described, ([[info], able]) => {
    server = able;
    const name = view || (hasText(info) ? "try" : "store");
    for (const tab of document.querySelectorAll("nav a")) {
      tab.ariaCurrent = tab.hash.split("?")[0] === `#${name}` ? "page" : null;
    }
    document.title = `${info.path} · ngramdb`;
    document.querySelector("#served").textContent = `${info.path} · order ${info.order}`;
    const obstacle = obstacleTo(name, info);
    if (views.has(name)) views.get(name).node.hidden = Boolean(obstacle);
    if (obstacle) return obstacle;
    save(name, state);
    viewNamed(name).show(info, state, server);
    return null;
  });
}

/** Return a card that says why a view is of no use for what is served, or else null. */
function obstacleTo(name, info) {
  if (isFile(info) && ["search", "sql"].includes(name)) {
    return card("This needs a store", note("A model file keeps neither text nor counts."));
  }
  if (!hasText(info) && ["try", "search"].includes(name)) {
    return card("The store has no text yet", server.writes
      ? note(el("a", { href: "#store" }, "Add some"), ", or drop files here.")
      : note("Add some with ngramdb ingest, or start the server with --write and drop files here."));
  }
  return null;
}

/** Show the form that asks for the server's token, in place of any view. */
function askForToken() {
  if (notice.node.ariaBusy !== "true" && notice.node.querySelector("form")) return;
  for (const each of views.values()) each.node.hidden = true;
  const input = el("input", { type: "password", required: "" });
  const enter = () => {
    const typed = input.value.trim();
    setToken(typed.match(MADE_TOKEN)?.[1] ?? typed);
    server = null;
    show();
  };
  notice.show(card("This server needs its token",
    hasToken() && problem("That token was refused."),
    note("Paste the address that ngramdb serve printed when it last started, or ask the person who runs it for the token."),
    form(enter, el("div.row", {}, field("Token", input, "label.grow"), el("button.primary", {}, "Enter")))));
  input.focus();
}

// Files may be dropped anywhere. The browser would otherwise leave the page to show them.
const hasFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  event.dataTransfer.dropEffect = server?.writes ? "copy" : "none";
  document.body.classList.add("dragging");
});
addEventListener("dragleave", () => document.body.classList.remove("dragging"));
addEventListener("drop", (event) => {
  document.body.classList.remove("dragging");
  if (!hasFiles(event)) return;
  event.preventDefault();
  if (!server?.writes) return;
  if (read().view !== "store") visit("store", {});
  viewNamed("store").take(filesIn(event.dataTransfer));
});

addEventListener("unauthorized", askForToken);
// Not hashchange, which comes later: a reply for the old URL could overwrite the new one before it.
addEventListener("popstate", show);
show();
