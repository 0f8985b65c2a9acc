// Talking to the server. URLs are relative, so the console also works under a path prefix.

const STORED_AS = `ambit-token:${location.pathname}`;
const TIMEOUT_MS = 20_000;
const MOST_TOKENS = 8;

/** A failed request. `status` is 0 if no answer came. */
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may yet succeed, or may have been carried out. */
  get unsettled() {
    return this.status === 0 || this.status >= 500;
  }
}

/** The newest token is used. Earlier ones are kept, so that a dead link cannot end a lasting sign-in. */
export const tokens = {
  all: () => localStorage.getItem(STORED_AS)?.split(" ").filter(Boolean) ?? [],
  keep: (all) => localStorage.setItem(STORED_AS, [...new Set(all)].slice(0, MOST_TOKENS).join(" ")),
  add: (secret) => tokens.keep([encodeURIComponent(secret), ...tokens.all()]),
  drop: (stored) => tokens.keep(tokens.all().filter((each) => each !== stored)),
};

/** A query string of the parameters that are set. */
export function queryOf(parameters = {}) {
  const given = Object.entries(parameters).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export const get = (path, parameters, options) => send(path + queryOf(parameters), { ...options });

const unanswered = new Map();
export const newRequestId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

/** Send an action. Until it is answered, the same action has the same request id, so the server does it once. */
export async function post(path, body = {}, options = {}) {
  const json = JSON.stringify(body);
  const action = `${path} ${json}`;
  if (!unanswered.has(action)) unanswered.set(action, newRequestId());
  try {
    const answer = await send(path, { ...options, method: "POST", body: json, headers: { "Idempotency-Key": options.requestId ?? unanswered.get(action) } });
    unanswered.delete(action);
    return answer;
  } catch (error) {
    if (!error.unsettled) unanswered.delete(action);
    throw error;
  }
}

async function send(url, { signal, timeoutMs = TIMEOUT_MS, headers, ...request }) {
  const late = AbortSignal.timeout(timeoutMs);
  let response, text;
  try {
    response = await fetch(url, {
      ...request,
      headers: { Authorization: `Bearer ${tokens.all()[0]}`, "Content-Type": "application/json", ...headers },
      signal: signal ? AbortSignal.any([signal, late]) : late,
    });
    text = await response.text();
  } catch {
    throw new Refusal(0, late.aborted ? "The server is not answering." : "The server cannot be reached.");
  }
  let answer;
  try {
    answer = JSON.parse(text, keepingDigits);
  } catch {
    throw new Refusal(response.ok ? 0 : response.status, `The server’s answer (${response.status}) cannot be read.`);
  }
  if (!response.ok) throw new Refusal(response.status, answer?.message ?? `The server answered ${response.status}.`);
  return answer;
}

/** An integer too large for a JavaScript number stays as written, for `JSON.stringify` to show. */
function keepingDigits(_, value, context) {
  const rounded = Math.abs(typeof value === "number" && value) > Number.MAX_SAFE_INTEGER;
  return rounded && context ? JSON.rawJSON(context.source) : value;
}
