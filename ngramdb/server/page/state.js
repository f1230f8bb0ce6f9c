// A view's state is kept in the URL, as #view?key=value, so that a link shares it.

const VIEWS = ["try", "search", "sql", "store"];

/** Return the name of the view, which is empty if there is no such view, and its state, from the URL. */
export function read() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { view: VIEWS.includes(view) ? view : "", state: Object.fromEntries(new URLSearchParams(query)) };
}

/** Return the URL fragment for a view and its state, without the empty values. */
export function link(view, state) {
  const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
  return `#${view}${query && "?"}${query}`;
}

/** Put a view's state in the URL and in its tab's link, without adding to the browser's history. */
export function save(view, state) {
  const href = link(view, state);
  document.querySelector(`nav a[href^="#${view}"]`).href = href;
  if (read().view === view || !read().view) history.replaceState(null, "", href);
}

/** Show a view in a state, as a step that Back undoes. */
export function visit(view, state) {
  if (location.hash !== link(view, state)) history.pushState(null, "", link(view, state));
  dispatchEvent(new PopStateEvent("popstate"));
}

/** Return the model with this name, or else the one named "default", or else the first. */
export function chosenModel(info, name) {
  const named = (wanted) => info.models.find((model) => model.name === wanted);
  return named(name) ?? named("default") ?? info.models[0];
}

export const hasText = (info) => info.models.some((model) => model.tokens || model.imported);

/** Return whether a model file is being served, which `info` shows as a store of format 0. */
export const isFile = (info) => info.format_version === 0;
