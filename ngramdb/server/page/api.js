// Calls to the server's API. The token is kept until the tab closes, and never enters the URL.

import { forThePage } from "./messages.js";

/** The error for a failed call. `status` is the reply's HTTP status, if there was a reply. */
export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const setToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => Boolean(sessionStorage.getItem("token"));

/**
 * Call a route and return its results, which have the reply's `warnings`, or throw `Refused`.
 * Without a body, send a GET. Aborting `signal` stops the query on the server.
 */
export async function call(name, body, signal) {
  const headers = { "Content-Type": "application/json", "X-Mark-Options": "1" };
  if (hasToken()) {
    // A header holds bytes, so any other token would make fetch throw.
    const bytes = new TextEncoder().encode(sessionStorage.getItem("token"));
    headers.Authorization = `Bearer ${String.fromCharCode(...bytes)}`;
  }
  let reply, data;
  try {
    const method = body ? "POST" : "GET";
    reply = await fetch(`api/${name}`, { method, headers, signal, body: JSON.stringify(body) });
    data = await reply.json();
  } catch {
    const cause = signal?.aborted ? "Stopped." : "The server can't be reached. Is it still running?";
    throw new Refused(cause, reply?.status);
  }
  if (!reply.ok) throw new Refused(forThePage(data.error), reply.status);
  return Object.assign(data.results, { warnings: (data.warnings ?? []).map(forThePage) });
}

/** Return whether the server was started with --write, which its schema shows. */
export async function canWrite() {
  const schema = await (await fetch("openapi.json")).json();
  return "/api/add" in schema.paths;
}
