// The page's entry point, which shows the view that the URL names.

import { call, hasToken, setToken } from "./api.js";
import { Panel, card, el, field, form, note } from "./dom.js";
import { searchView } from "./search.js";
import { sqlView } from "./sql.js";
import { isFile, read } from "./state.js";
import { storeView } from "./store.js";
import { tryView } from "./try.js";

const VIEWS = new Map([["try", tryView], ["search", searchView], ["sql", sqlView], ["store", storeView]]);
const page = new Panel();
page.node.classList.add("stack");
page.node.removeAttribute("aria-live");
document.querySelector("main").replaceChildren(page.node);

/** Fetch the store's description and draw the current view, or ask for the token. */
function show() {
  const { view, state } = read();
  const name = VIEWS.has(view) ? view : "try";
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  }
  const described = call("info").catch((error) => {
    if (error.status !== 401) throw error;
    return [];
  });
  page.load(described, ([info]) => {
    if (!info) return tokenForm();
    document.title = `${info.path} · ngramdb`;
    document.querySelector("#served").textContent = `${info.path} · order ${info.order}`;
    if (isFile(info) && ["search", "sql"].includes(name)) {
      return card("This needs a store", note("A model file keeps neither text nor counts."));
    }
    if (!info.models.length && ["try", "search"].includes(name)) {
      const where = el("a", { href: "#store" }, "Add some");
      return card("The store has no text yet", note(where, ", or run ngramdb ingest."));
    }
    return VIEWS.get(name)(info, state);
  });
}

/** Return the form that asks for the server's token. */
function tokenForm() {
  const input = el("input", { type: "password", required: "", autofocus: "" });
  const enter = () => {
    setToken(input.value.trim());
    show();
  };
  return card("This server needs its token",
    hasToken() ? el("p.error", { role: "alert" }, "That token was refused.") : note("Ask the person who runs this server for the token."),
    form(enter, el("div.row", {}, field("Token", input, "label.grow"), el("button.primary", {}, "Enter"))));
}

addEventListener("hashchange", show);
show();
