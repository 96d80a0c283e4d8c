// Bringing a message's drawing to life: its words, its tables' pages, and its card's controls.

import { accept, attempt, dialog } from "./dialogs.js";
import { button, h } from "./dom.js";
import { nameOf, state, toast } from "./state.js";
import { EMOJI, t } from "./words.js";

/** Outside a form, these are sent by a button of their own, and not at each key. */
const TYPED = ["input", "date_picker", "picker_time", "picker_datetime"];
/** The last choice that each field sent. */
const sent = new WeakMap();

/** The server's drawing, with what only the page can add. */
export function finish(tree, inForm = false) {
  if (!Array.isArray(tree)) return tree;
  const [tag, given, ...inside] = tree;
  const attributes = { ...given };
  const children = inside.map((child) => finish(child, inForm || tag === "form"));
  if (given["data-word"]) return t(given["data-word"]);
  if (EMOJI.has(given["data-emoji"])) return EMOJI.get(given["data-emoji"]);
  if (given["data-word-label"]) attributes.label = t(given["data-word-label"]);
  if ("data-blank" in given) attributes.value = "";
  if (given["data-page-size"]) return paged(h(tag, attributes, ...children));
  if (TYPED.includes(given["data-tag"]) && !inForm) {
    children.push(h("button", { type: "button", class: "button", "data-sends": true }, t("ok")));
  }
  return h(tag, attributes, ...children);
}

function paged(box) {
  const [, attributes, [, , , [, , ...rows]]] = box;
  const size = Number(attributes["data-page-size"]);
  const pages = Math.ceil(rows.length / size);
  if (pages <= 1) return box;
  for (const row of rows.slice(size)) row[1].hidden = true;

  const turn = (step) => ({ target }) => {
    const whole = target.closest(".paged");
    const drawn = [...whole.querySelector("tbody").rows];
    const page = (drawn.findIndex((row) => !row.hidden) / size + step + pages) % pages;
    drawn.forEach((row, index) => (row.hidden = Math.floor(index / size) !== page));
    whole.querySelector("output").value = `${page + 1} / ${pages}`;
  };
  return h("div", { class: "paged", key: JSON.stringify(box) },
    box,
    h("footer", {},
      button("‹", turn(-1), { "aria-label": t("previous") }),
      h("output", {}, `1 / ${pages}`),
      button("›", turn(1), { "aria-label": t("next") })));
}

/** For the element around a drawing. `at` says who is using which message. */
export function cardHandlers(at) {
  return {
    onsubmit: (event) => event.preventDefault(),
    onclick({ target }) {
      const pressed = target.closest("button");
      if (pressed?.dataset.authorize) authorize(at, pressed.dataset.authorize);
      else if (pressed?.dataset.element) press(at, pressed);
      else if (pressed?.hasAttribute("data-sends")) set(at, pressed.closest(".field"));
    },
    onchange({ target }) {
      const field = target.closest(".field");
      if (!field.closest("form") && !TYPED.includes(field.dataset.tag)) set(at, field);
    },
    oninput: ({ target }) => complain(target.closest(".field"), false),
    onkeydown({ key, isComposing, target }) {
      if (key !== "Enter" || isComposing || target.localName !== "input") return;
      target.closest(".field").querySelector("[data-sends]")?.click();
    },
  };
}

function inputsOf(field) {
  return [...field.querySelectorAll("input, textarea, select")];
}

function choiceOf(field) {
  const inputs = inputsOf(field);
  if (field.dataset.tag === "checker") return inputs[0].checked;
  if (field.dataset.tag.startsWith("multi")) return inputs.filter((box) => box.checked).map((box) => box.value);
  return field.dataset.tag === "picker_datetime" ? inputs[0].value.replace("T", " ") : inputs[0].value;
}

function complain(field, isMissing) {
  field.toggleAttribute("data-missing", isMissing);
  for (const input of inputsOf(field)) input.ariaInvalid = isMissing;
}

async function press(at, pressed) {
  const form = pressed.closest("form");
  const more = {};
  if (form && pressed.dataset.role) {
    const fields = [...form.querySelectorAll(".field")];
    if (pressed.dataset.role === "reset") {
      if (!(await confirmed(pressed))) return;
      for (const field of fields) complain(field, false);
      return form.reset();
    }
    const missing = fields.filter((field) => "required" in field.dataset && choiceOf(field).length === 0);
    for (const field of fields) complain(field, missing.includes(field));
    if (missing.length) return inputsOf(missing[0])[0]?.focus();
    more.fields = fields.map((field) => ({ element: field.dataset.element, choice: choiceOf(field) }));
  }
  if (pressed.ariaBusy || !(await confirmed(pressed))) return;
  if (/^https?:\/\//i.test(pressed.dataset.opens)) open(pressed.dataset.opens, "_blank", "noreferrer");
  await use(at, pressed, more);
}

async function set(at, field) {
  const inputs = inputsOf(field);
  if (field.dataset.tag !== "input" && choiceOf(field) === "") return inputs[0].focus();
  if (await confirmed(field)) {
    sent.set(field, inputs.map(({ value, checked }) => ({ value, checked })));
    await use(at, field, { choice: choiceOf(field) });
  } else {
    inputs.forEach((input, index) => Object.assign(input, sent.get(field)?.[index] ?? initial(input)));
  }
}

function initial(input) {
  const value = input.defaultValue ?? input.querySelector("[selected]")?.value ?? "";
  return { value, checked: input.defaultChecked };
}

async function confirmed({ dataset: { confirm, confirmTitle } }) {
  return !(confirm || confirmTitle) || (await dialog(confirmTitle ?? "", [h("p", {}, confirm)]));
}

async function use(at, control, more) {
  control.ariaBusy = true;
  const answer = await attempt("use", { ...at, element: control.dataset.element, ...more });
  control.ariaBusy = null;
  if (answer?.failed) {
    toast(at.who, "error", t("clickFailed"));
  } else if (answer?.toast) {
    const { type, content, i18n } = answer.toast;
    toast(at.who, String(type), String(i18n?.[state.language === "zh" ? "zh_cn" : "en_us"] ?? content));
  }
}

async function authorize(at, link) {
  const buttons = [accept(t("allow")), accept(t("decline"), "no", "")];
  const answer = await dialog(t("authorize", nameOf(at.who)), [], buttons);
  if (answer) await attempt("authorize", { ...at, link, allow: answer === "yes" });
}
