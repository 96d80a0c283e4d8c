// Dialogs and toasts.

import { button, h, patch } from "./dom.js";
import { post, state, toast } from "./state.js";
import { refusal, t } from "./words.js";

/** Resolves to the value of the submit button that was pressed, or to "" if it was dismissed.
 *
 * `submit` gets the form's fields. What it throws is shown, and the dialog stays open.
 */
export function dialog(title, body, buttons = [accept(t("ok"))], submit = () => {}) {
  const box = document.body.appendChild(document.createElement("dialog"));
  const dismiss = button(t(buttons.length ? "cancel" : "close"), () => box.close(), { class: "button" });
  const draw = (complaint) => patch(box, [
    h("form", { onsubmit },
      h("h2", {}, title),
      ...body,
      h("p", { class: "problem", role: "alert" }, complaint),
      h("footer", {}, ...buttons, dismiss)),
  ]);

  async function onsubmit(event) {
    event.preventDefault();
    try {
      await submit(Object.fromEntries(new FormData(event.target)));
      box.close(event.submitter.value);
    } catch (error) {
      draw(refusal(error));
    }
  }

  draw("");
  box.ariaLabel = title;
  box.showModal();
  return new Promise((resolve) => {
    box.onclose = () => {
      box.remove();
      resolve(box.returnValue);
    };
  });
}

export function accept(label, value = "yes", look = "primary filled") {
  return h("button", { class: `button ${look}`, value }, label);
}

export function showText(title, text) {
  return dialog(title, [h("pre", { tabindex: 0 }, text)], []);
}

/** Like `post`, but a refusal is a toast, and the result is then undefined. */
export async function attempt(action, body = {}) {
  try {
    return await post(action, body);
  } catch (error) {
    toast(body.who, "error", refusal(error));
  }
}

export function toasts(who) {
  const own = state.toasts.filter((each) => each.who === who);
  return h("div", { class: "toasts", role: "status" },
    ...own.map(({ type, text }) => h("p", { "data-type": type }, text)));
}
