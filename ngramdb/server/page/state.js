// A view's state is in the URL, as #view?key=value, so that a link shares it.

export function read() {
  const [, view, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { view, state: Object.fromEntries(new URLSearchParams(query)) };
}

export function link(view, state) {
  const query = new URLSearchParams(Object.entries(state).filter(([, value]) => value)).toString();
  return `#${view}${query && "?"}${query}`;
}

export const save = (view, state) => history.replaceState(null, "", link(view, state));

/** The model that the URL names, or else the one that commands would take, or else the first. */
export function chosenModel(info, name) {
  const named = (wanted) => info.models.find((model) => model.name === wanted);
  return named(name) ?? named("default") ?? info.models[0];
}

/** A model file is described as a store of format 0. */
export const isFile = (info) => info.format_version === 0;
