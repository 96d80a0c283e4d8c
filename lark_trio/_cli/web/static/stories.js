// Each event's story, and the controls that act as the platform or as a deploy.

import { accept, attempt, dialog, showJson } from "./dialogs.js";
import { button, h } from "./dom.js";
import { gist } from "./messages.js";
import { nameOf, outline, post, state } from "./state.js";
import { UNITS, clock, duration, t } from "./words.js";

export function stories() {
  const { stories: ids, skipped, connected } = outline();
  const newestFirst = ids.map((id) => state.records.get(id)).reverse();
  const restart = () => connected && attempt("restart");
  return h("aside", { "aria-label": t("events") },
    h("header", {},
      h("h2", {}, t("events")),
      skipped > 0 && h("span", { class: "tag", "data-color": "orange" }, t("ahead", duration(skipped)))),
    h("div", { class: "controls" },
      button(t("skip"), skip, { class: "button" }),
      button(t("restart"), restart, { class: "button", "aria-disabled": !connected && "true" }),
      button(t("paste"), paste, { class: "button" })),
    h("div", { class: "stories" },
      ...newestFirst.map((each) => (each.mark ? mark(each) : story(each))),
      !ids.length && h("p", { class: "empty" }, t("noEvents"))));
}

function mark({ id, mark: what, seconds }) {
  return h("p", { key: id, class: "mark" }, t(what, duration(seconds)));
}

function story(each) {
  const message = state.records.get(each.key);
  const about = [each.who && nameOf(each.who), message && gist(message)].filter(Boolean).join(": ");
  return h("details", { key: each.id, class: "story", open: true },
    h("summary", {},
      h("b", {}, about || each.type),
      h("small", {}, `${clock(each.time)} · ${each.type}`)),
    h("footer", {},
      each.payload && button("JSON", () => showJson(each.type, each.payload), { class: "quiet" }),
      each.again && button(t("again"), () => attempt("redeliver", { story: each.id }), { class: "quiet" })));
}

function skip() {
  const amount = { name: "amount", type: "number", min: 0, step: "any", value: 1, required: true };
  const units = Object.keys(UNITS).map((unit) => h("option", { value: unit, selected: unit === "hour" }, t(unit)));
  const fields = h("div", { class: "row" },
    h("label", {}, t("amount"), h("input", amount)),
    h("label", {}, t("unit"), h("select", { name: "unit" }, ...units)));
  dialog(t("skip"), [fields], undefined, ({ amount, unit }) => post("skip", { seconds: amount * UNITS[unit] }));
}

function paste() {
  const box = h("textarea", { name: "text", rows: 14, cols: 70, required: true, spellcheck: "false" });
  dialog(t("paste"), [h("label", {}, t("pasteHint"), box)], [accept(t("deliver"))], (form) => post("paste", form));
}
