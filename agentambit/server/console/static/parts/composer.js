// The box in which a person writes to a room.

import { Refusal, newRequestId } from "../api.js";
import { fill, h } from "../dom.js";
import { meta } from "./basics.js";
import { drafted, drafts, submitting } from "./forms.js";

const UNHEARD = {
  stopped: "Nobody is listening: the room has stopped.",
  unresponsive: "Nobody is listening: the room’s process has crashed or hangs.",
};

/** `send({text, to}, requestId)` posts a message. What is typed is kept in the draft `about`. */
export function composer(about, send) {
  const [warning, refusal, outbox, where] = [h("div", { role: "status" }), h("div"), h("div.outbox"), h("p")];
  const text = drafted(about, "text", h("input", { required: true, placeholder: "Say something", "aria-label": "Message", autocomplete: "off" }));
  const to = h("select", { "aria-label": "To", onchange: () => drafts.save(about, { to: to.value }) });
  let [unsent, sending, offered] = [drafts.of(about).unsent ?? [], null, null];

  function keep(messages) {
    unsent = messages;
    drafts.save(about, { unsent, text: text.value });
    fill(outbox, unsent.map((message) => h("form.actions", { onsubmit: submitting(refusal, () => deliver(message)) },
      h("q", message.text), meta(message.to && `to ${message.to}`, message === sending ? "sending…" : "not confirmed"),
      message !== sending && [h("button", "Send again"), h("button.quiet", { type: "button", onclick: () => discard(message) }, "Discard")])));
  }

  const without = (message) => unsent.filter((each) => each !== message);

  function discard(message) {
    fill(refusal);
    keep(without(message));
  }

  // A message leaves the box at once, so the next can be typed. If it is refused, it goes back if there is room.
  // One that may have landed stays in the outbox with its id, so that it is posted once even after a reload.
  async function deliver(message) {
    sending = message;
    keep([...without(message), message]);
    let settled = true;
    try {
      await send({ text: message.text, to: message.to }, message.id);
    } catch (error) {
      settled = !error.unsettled && !text.value && (message.to ?? "") === to.value;
      if (settled) text.value = message.text;
      throw error.unsettled ? new Refusal(0, "That message was not confirmed.") : error;
    } finally {
      sending = null;
      keep(settled ? without(message) : unsent);
    }
  }

  const say = submitting(refusal, () => {
    const message = { id: newRequestId(), text: text.value, to: to.value || null };
    text.value = "";
    return deliver(message);
  });
  keep(unsent);

  return {
    element: h("div.composer", warning, refusal, outbox, h("form", { onsubmit: say }, h("div.actions", text, to, h("button.primary", "Send"))), where),

    /** The room's heading scrolls away, so its `name` is repeated here. */
    showStatus(status, ...name) {
      fill(where, name);
      const words = status in UNHEARD ? `${UNHEARD[status]} Messages wait until it starts again.` : "";
      if (warning.textContent !== words) fill(warning, words && h("p.callout.amber", words));
    },

    /** An addressee who has left stays chosen, so that the message is refused and not sent to everyone. */
    offer(seats, people) {
      if (offered === (offered = JSON.stringify([seats, people]))) return;
      const chosen = to.length ? to.value : drafts.of(about).to;
      const option = (value, label = value) => h("option", { value, selected: value === chosen }, label);
      const group = (label, names) => names.length > 0 && h("optgroup", { label }, names.map((name) => option(name)));
      fill(to, option("", "Everyone"), group("Seats", seats), group("People", people),
        chosen && ![...seats, ...people].includes(chosen) && option(chosen, `${chosen} (has left)`));
    },
  };
}
