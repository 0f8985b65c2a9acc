import { token } from "../api.js";
import { h } from "../dom.js";
import { field } from "../parts/basics.js";

export function signIn(reason, signedIn) {
  const secret = h("input", { type: "password", required: true, autocomplete: "current-password", autofocus: true });
  const submit = (event) => {
    event.preventDefault();
    token.set(secret.value.trim().replace(/^.*#token=/, ""));
    signedIn();
  };
  return h("main.sign-in", h("form.card", { onsubmit: submit },
    h("img", { src: "icons/icon.svg", alt: "" }),
    h("h1", "Sign in to Ambit"),
    h("p.muted", "Open the link that ", h("code", "ambit serve"), " printed, or paste a token from ",
      h("code", "ambit token create --operator"), "."),
    reason && h("p.callout.red", { role: "alert" }, reason),
    field("Operator’s token", secret),
    h("button.primary", "Sign in")));
}
