// Follows the server's changes, and draws the page after each.

import { finish } from "./cards.js";
import { attempt, toasts } from "./dialogs.js";
import { button, h, patch } from "./dom.js";
import { followSenders, panes, people } from "./panes.js";
import { changes, outline, state, toast } from "./state.js";
import { stories } from "./stories.js";
import { t } from "./words.js";

/** Aborted to ask again at once. */
let asking = new AbortController();

function prefer(name, value) {
  localStorage[name] = state[name] = value;
  asking.abort();
  draw();
}

function bar() {
  const status = !state.online ? "offline" : outline().connected ? "connected" : "connecting";
  const theme = state.theme === "dark" ? "light" : "dark";
  return h("header", { class: "bar" },
    h("img", { src: "icon.svg", alt: "" }),
    h("h1", {}, outline().name),
    h("span", { class: "status", role: "status", "data-status": status }, t(status)),
    people(),
    button(t("otherLanguage"), () => prefer("language", state.language === "zh" ? "en" : "zh"), { class: "quiet" }),
    button(t(theme), () => prefer("theme", theme), { class: "quiet" }));
}

function draw() {
  document.documentElement.lang = state.language === "zh" ? "zh-CN" : "en";
  document.documentElement.dataset.theme = state.theme;
  if (!outline()) return;
  const around = document.activeElement.closest(".message");
  patch(document.getElementById("page"), [bar(), panes(), stories(), h("footer", {}, t("approximate")), toasts()]);
  // The focus stays with a card whose button has gone.
  if (document.activeElement === document.body) around?.focus({ preventScroll: true });
  followSenders();
}

function takeIn(records) {
  for (const [id, record] of Object.entries(records)) {
    state.records.set(id, record.drawing ? { ...record, drawing: finish(record.drawing) } : record);
  }
  const shown = new Set(["outline", ...outline().stories, ...outline().chats.flatMap((chat) => chat.messages)]);
  for (const id of state.records.keys()) if (!shown.has(id)) state.records.delete(id);
}

/** A hidden tab asks for nothing, as a browser allows one host only a few connections. */
async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}

async function follow() {
  let last;
  for (;;) {
    await visible();
    asking = new AbortController();
    const answer = await changes(state.online ? last.cursor : "", asking.signal).catch(() => null);
    if (asking.signal.aborted) continue;
    state.online = Boolean(answer?.records);
    if (state.online) takeIn(answer.records);
    draw();
    if (!state.online) {
      await new Promise((resolve) => setTimeout(resolve, 500));
      continue;
    }
    if (!last) document.querySelector("textarea[id]").focus();
    if (last && last.run !== answer.run) {
      toast(undefined, "info", t("reloaded"));
      for (const name of state.added) await attempt("join", { name });
    }
    last = answer;
  }
}

state.changed = draw;
draw();
follow();
