// Calls to the server's API. The token is kept until the tab closes, and never stays in the URL.

import { forThePage, optionsIn } from "./messages.js";

const UNREACHABLE = "The server can't be reached. Is it still running?";
const POLL_MS = 700;

/** The error for a failed call. It has the reply's HTTP `status`, if there was one, and the `options` that it named. */
export class Refused extends Error {
  constructor(message, status, options = []) {
    super(message);
    Object.assign(this, { status, options });
  }
}

export const setToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => Boolean(sessionStorage.getItem("token"));

/** Parse JSON. An integer that JavaScript would round becomes raw JSON, which keeps its digits. */
export const parseExactly = (text) => JSON.parse(text, (_, value, { source } = {}) =>
  typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source) ? JSON.rawJSON(source) : value);

/** Send a request, and return the reply's status and body. Throw `Refused` if there is no whole reply. */
function send(path, body, { signal, headers = {}, onsent } = {}) {
  const request = new XMLHttpRequest(); // unlike fetch, it reports an upload's progress
  request.open(body ? "POST" : "GET", path);
  request.responseType = "blob";
  const isJson = body && !(body instanceof FormData);
  // A header holds bytes, and a token that was typed may have any character.
  const token = String.fromCharCode(...new TextEncoder().encode(sessionStorage.getItem("token") ?? ""));
  const all = { "X-Mark-Options": "1", "Content-Type": isJson && "application/json", Authorization: token && `Bearer ${token}`, ...headers };
  for (const [name, value] of Object.entries(all)) if (value) request.setRequestHeader(name, value);
  if (onsent) request.upload.onprogress = ({ loaded, total }) => onsent({ stage: "sending", done: loaded, total });
  signal?.addEventListener("abort", () => request.abort());
  return new Promise((resolve, reject) => {
    request.onload = () => resolve([request.status, request.response]);
    request.onerror = () => reject(new Refused(UNREACHABLE));
    request.onabort = () => reject(new Refused("Stopped."));
    request.send(isJson ? JSON.stringify(body) : body);
  });
}

/** Return the JSON of a reply, or throw `Refused` if something between here and the server has replaced it. */
async function parsed(status, blob) {
  try {
    return parseExactly(await blob.text());
  } catch {
    throw new Refused(`${UNREACHABLE} What answered had the status ${status}.`);
  }
}

/** Return the results in a reply's JSON, which have its `warnings`, or throw its error. */
function resultsOf(status, { results, warnings = [], error = "the request failed" }) {
  if (results) return Object.assign(results, { warnings: warnings.map((each) => forThePage(each)) });
  if (status !== 401) throw new Refused(forThePage(error), status, optionsIn(error));
  dispatchEvent(new Event("unauthorized"));
  throw new Refused("The server needs its token.", status);
}

/** Call a route and return its results. Without a body, send a GET. Aborting `signal` stops the query. */
export async function call(name, body, signal) {
  const [status, blob] = await send(`api/${name}`, body, { signal });
  return resultsOf(status, await parsed(status, blob));
}

/** Return all of a route's results as the CSV file that the server writes. */
export async function csvOf(name, body, signal) {
  const [status, blob] = await send(`api/${name}`, body, { signal, headers: { Accept: "text/csv" } });
  return status === 200 && blob.type.startsWith("text/csv") ? blob : resultsOf(status, await parsed(status, blob));
}

/** Return whether the server `writes`, its limit on `rows`, and an upload's `bytes`, `files` and `extensions`. */
export async function abilities() {
  const { paths } = await parsed(...await send("openapi.json"));
  if (!paths) throw new Refused(UNREACHABLE);
  return { writes: "/api/add" in paths, ...paths["/api/info"].get["x-limits"] };
}

export const latestRevision = async () => (await call("log", { k: 1 }))[0]?.revision ?? 0;
export const uniqueName = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/**
 * Send a write once, and return its results or throw its error. If the reply is lost, ask the server
 * what became of the write, for as long as that takes. `onprogress` gets each {stage, done, total}.
 */
export async function write(name, body, onprogress) {
  const revision = await latestRevision().catch((error) => {
    throw new Refused(`${error.message} Nothing was changed.`, error.status);
  });
  const [key, began] = [uniqueName() + uniqueName(), Date.now()];
  let answer, isLost = false;
  const sent = send(`api/${name}`, body, { headers: { "Idempotency-Key": key }, onsent: body instanceof FormData && onprogress })
    .then(async ([status, blob]) => {
      const reply = await parsed(status, blob);
      // A proxy too may give a server's error, after the write has been done.
      if (status < 500 && (reply.results || status >= 400)) answer = [status, reply];
    })
    .catch(() => {})
    .then(() => { isLost = !answer; });
  const pause = () => new Promise((resolve) => setTimeout(resolve, POLL_MS));
  for (await Promise.race([sent, pause()]); !answer; await (isLost ? pause() : Promise.race([sent, pause()]))) {
    const withdraw = isLost;
    const asked = call("outcome", { key, withdraw }).catch(() => []);
    const [outcome] = await (withdraw ? asked : Promise.race([asked, sent.then(() => [])]));
    if (outcome?.state === "done") return resultsOf(outcome.status, outcome.reply);
    if (outcome?.state === "running") onprogress(outcome.progress ?? { stage: "working" });
    else if (withdraw && !outcome) onprogress({ stage: "lost" });
    else if (withdraw) throw await neverArrived(outcome.remembered_seconds > (Date.now() - began) / 1000, revision);
  }
  return resultsOf(...answer);
}

/** Return the error for a write that the server doesn't know. One that has restarted may have done it and forgotten. */
async function neverArrived(wouldRemember, revision) {
  const isUndone = wouldRemember || revision === await latestRevision().catch(() => null);
  return Object.assign(new Refused(isUndone
    ? "The request didn't reach the server, so nothing was changed. Try again."
    : "The server stopped before it answered, so this may or may not have been done. The log shows which."), { isUnknown: !isUndone });
}
