// Signing in, choosing the view that the address names, and polling for changes.

import { get, tokens } from "./api.js";
import { fill } from "./dom.js";
import { Page } from "./page.js";
import { drafts } from "./parts/forms.js";
import { Shell } from "./shell.js";
import { signIn } from "./views/sign-in.js";
import { setServerTime } from "./words.js";

const POLL_MS = 2000;
const HUNG_MS = 6000;
const PHONE = matchMedia("(max-width: 760px)");
const REFUSALS = {
  401: "That token is not valid: it was revoked or mistyped, or was printed by a server that has since stopped.",
  403: "That token is an agent’s. The console needs an operator’s.",
};

let [shell, page, status, polling, timer] = [null, null, null, null, null];
let address = "";

function route() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) {
    tokens.add(given);
    history.replaceState(null, "", location.pathname + address);
  }
  address = location.hash;
  if (!tokens.all().length) return askForToken();
  if (!shell) fill(document.body, (shell = new Shell(signOut)).element);
  // A view opens after a first status, so that no change falls between the two.
  if (status) open({ moveFocus: true });
  if (given || !status) poll();
}

function open(options) {
  const [, name, query] = location.hash.match(/^#\/(\w+)\??(.*)/) ?? [];
  page?.leave();
  page = new Page(Shell.has(name) ? name : PHONE.matches ? "briefing" : "disputes", query, poll);
  shell.show(page, options);
}

function signOut() {
  tokens.keep([]);
  drafts.forgetAll();
  askForToken();
}

function askForToken(reason) {
  page?.leave();
  polling?.abort();
  shell = page = status = polling = null;
  document.title = "Sign in · Ambit";
  fill(document.body, signIn(reason, route));
}

async function poll() {
  clearTimeout(timer);
  if (!shell || (document.hidden && status)) return;
  polling?.abort();
  const { signal } = (polling = new AbortController());
  const [token] = tokens.all();
  const answer = await get("console/status", { after: status?.cursor }, { signal, timeoutMs: HUNG_MS }).catch((error) => error);
  if (signal.aborted) return;
  if (answer.status in REFUSALS) {
    tokens.drop(token);
    return tokens.all().length ? poll() : askForToken(REFUSALS[answer.status]);
  }
  timer = setTimeout(poll, answer.caught_up === false ? 0 : POLL_MS);
  if (answer instanceof Error) return shell.showOutage(answer);

  const before = status;
  status = answer;
  setServerTime(answer.now);
  shell.showStatus(answer);
  if (!before) return open({ moveFocus: false });
  const restarted = answer.run !== before.run;
  const topics = Object.keys(answer.revisions).filter((topic) => restarted || answer.revisions[topic] !== before.revisions[topic]);
  if (answer.erased) drafts.doubtAll();
  page.tell({ topics, erased: answer.erased });
}

addEventListener("hashchange", route);
addEventListener("online", poll);
document.addEventListener("visibilitychange", poll);
route();
