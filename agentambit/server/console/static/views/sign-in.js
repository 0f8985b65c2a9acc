import { tokens } from "../api.js";
import { fill, h } from "../dom.js";
import { field, problem } from "../parts/basics.js";

export function signIn(reason, signedIn) {
  const secret = h("input", { type: "password", autocomplete: "current-password", autofocus: true });
  const notice = h("div", reason && problem({ message: reason }));
  const submit = (event) => {
    event.preventDefault();
    const given = secret.value.trim().replace(/^.*#token=/, "");
    if (!given) return fill(notice, problem({ message: "Paste a token first." }));
    tokens.add(given);
    signedIn();
  };
  return h("main.sign-in", h("form.card", { onsubmit: submit },
    h("img", { src: "icons/icon.svg", alt: "" }),
    h("h1", "Sign in to Ambit"),
    h("p.muted", "Open the link that ", h("code", "ambit serve"), " printed, or paste a token from ",
      h("code", "ambit token create --operator"), "."),
    notice,
    field("Operator’s token", secret),
    h("button.primary", "Sign in")));
}
