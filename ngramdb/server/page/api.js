// Calls to the server's API. The token is kept until the tab closes, and never enters the URL.

/** The error for a failed call. `status` is the reply's HTTP status, if there was a reply. */
export class Refused extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export const setToken = (token) => sessionStorage.setItem("token", token);
export const hasToken = () => Boolean(sessionStorage.getItem("token"));

/** Call a route and return its results, or throw `Refused`. Without a body, send a GET. */
export async function call(name, body) {
  const headers = { "Content-Type": "application/json" };
  if (hasToken()) headers.Authorization = `Bearer ${sessionStorage.getItem("token")}`;
  let reply, data;
  try {
    const method = body ? "POST" : "GET";
    reply = await fetch(`api/${name}`, { method, headers, body: JSON.stringify(body) });
    data = await reply.json();
  } catch {
    throw new Refused("The server can't be reached. Is it still running?", reply?.status);
  }
  if (!reply.ok) throw new Refused(data.error, reply.status);
  return data.results;
}

/** Return whether the server was started with --write, which its schema shows. */
export async function canWrite() {
  const schema = await (await fetch("openapi.json")).json();
  return "/api/add" in schema.paths;
}
