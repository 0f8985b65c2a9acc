// Talking to the server. URLs are relative, so the console also works under a path prefix.

const STORED_AS = `ambit-token:${location.pathname}`;

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = {
  get: () => localStorage.getItem(STORED_AS),
  set: (secret) => localStorage.setItem(STORED_AS, secret),
  forget: () => localStorage.removeItem(STORED_AS),
};

/** A query string of the parameters that are set. */
export function queryOf(parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const get = (path, parameters) => send("GET", path + queryOf(parameters));
export const post = (path, body) => send("POST", path, JSON.stringify(body));

async function send(method, url, body) {
  const headers = {
    Authorization: `Bearer ${encodeURIComponent(token.get())}`,
    "Content-Type": "application/json",
  };
  const response = await fetch(url, { method, headers, body }).catch(() => {
    throw new Refusal(0, "The server cannot be reached.");
  });
  if (response.ok) return JSON.parse(await response.text(), keepingDigits);
  const answer = await response.json().catch(() => ({}));
  throw new Refusal(response.status, answer.message ?? `The server answered ${response.status}.`);
}

/** An integer too large for a JavaScript number stays as written, for `JSON.stringify` to show. */
function keepingDigits(_, value, context) {
  const rounded = Math.abs(typeof value === "number" && value) > Number.MAX_SAFE_INTEGER;
  return rounded && context ? JSON.rawJSON(context.source) : value;
}
