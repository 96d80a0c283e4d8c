// Each event's story, and the controls that act as the platform or as a deploy.

import { accept, attempt, dialog, showText } from "./dialogs.js";
import { button, h } from "./dom.js";
import { gist } from "./messages.js";
import { nameOf, outline, post, state } from "./state.js";
import { UNITS, clock, duration, stepName, t } from "./words.js";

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

const ID_IN_PATH = /\/[a-z]+_[0-9a-f]{14}\b/g;
const COLORS = {
  began: "blue", resumed: "blue", waits: "orange", handled: "green", failed: "red", dead: "red", refused: "red",
};

/** The newest thing that has become of an event. */
export function status({ status: what }) {
  const name = ["began", "resumed"].includes(what) ? t("running") : stepName(what);
  return what && h("span", { class: "tag", "data-color": COLORS[what] }, name);
}

/** With no id in it: an answer names the event whose handler took it. */
function shortened(detail) {
  const taker = detail.startsWith("by ") && state.records.get(`story:${detail.slice(3)}`);
  return taker ? t("takenBy", titleOf(taker)) : detail.replace(ID_IN_PATH, "/…");
}

function titleOf({ key, who, label, type }) {
  const message = state.records.get(key);
  return [who && nameOf(who), message ? gist(message) : label].filter(Boolean).join(": ") || type;
}

function step({ what, detail, error, run, times, after }) {
  const name = what === "began" && run > 1 ? t("runsAgain", run) : stepName(what);
  return h("li", { "data-color": COLORS[what] },
    h("span", { class: "what" }, name),
    h("span", { class: "detail", title: detail }, shortened(detail), times > 1 && ` ×${times}`),
    h("time", {}, `${after.toFixed(after < 10 ? 2 : 0)} s`),
    error && h("p", { class: "error" },
      error.summary,
      button(t("traceback"), () => showText(t("traceback"), error.traceback), { class: "quiet" })));
}

function story(each) {
  return h("details", { key: each.id, class: "story", open: true },
    h("summary", {},
      h("b", {}, titleOf(each)),
      status(each),
      h("small", {}, `${clock(each.time)} · ${each.type}`)),
    h("ol", {}, ...each.steps.filter(({ what }) => what !== "stored").map(step)),
    h("footer", {},
      each.payload && button("JSON", () => showText(each.type, each.payload), { class: "quiet" }),
      each.again && button(t("again"), () => attempt("redeliver", { story: each.id }), { class: "quiet" })));
}

function skip() {
  const amount = { name: "amount", type: "number", min: 0, step: "any", value: 1, required: true };
  const units = Object.keys(UNITS).map((unit) => h("option", { value: unit, selected: unit === "hour" }, t(unit)));
  const fields = h("div", { class: "row" },
    h("label", {}, t("amount"), h("input", amount)),
    h("label", {}, t("unit"), h("select", { name: "unit" }, ...units)));
  dialog(t("skip"), [fields], undefined, ({ amount, unit }) =>
    post("skip", { seconds: amount * UNITS[unit] }));
}

function paste() {
  const box = h("textarea", { name: "text", rows: 14, cols: 70, required: true, spellcheck: "false" });
  dialog(t("paste"), [h("label", {}, t("pasteHint"), box)], [accept(t("deliver"))], (form) => post("paste", form));
}
