// One chat's messages, as one person sees them.

import { cardHandlers } from "./cards.js";
import { replyTo } from "./composer.js";
import { attempt, dialog, showText } from "./dialogs.js";
import { button, h } from "./dom.js";
import { nameOf, outline, state } from "./state.js";
import { status } from "./stories.js";
import { EMOJI, clock, t } from "./words.js";

export function avatar(id) {
  if (id === "ou_bot") return h("img", { class: "avatar bot", src: "icon.svg", alt: "" });
  const shade = outline().people.findIndex((each) => each.id === id) % 6;
  const initial = [...nameOf(id).replace(/^ou_(?=.)/, "")][0].toUpperCase();
  return h("span", { class: "avatar", "data-shade": shade, "aria-hidden": "true" }, initial);
}

export function gist(message) {
  if (!message || message.recalled) return t("recalled");
  return message.summary || t(message.kind === "image" ? "picture" : "messages");
}

/** A topic's messages stand under the one that began it. */
export function messageList(pane, chat) {
  const all = chat.messages.map((id) => state.records.get(id));
  const byTopic = Map.groupBy(all, ({ topic }) => (chat.messages.includes(topic) ? topic : ""));
  const draw = (each) => message(pane, each, each === all.at(-1));
  const threads = (byTopic.get("") ?? []).map((root) => {
    const replies = byTopic.get(root.id);
    return h("div", { key: root.id },
      draw(root),
      replies && h("div", { class: "topic" },
        ...replies.map(draw),
        button(t("topic"), () => replyTo(pane, "topic", root.id), { class: "quiet" })));
  });
  const empty = h("p", { class: "empty" }, t(chat.group ? "emptyGroup" : "emptyDirect"));
  return h("div", { key: chat.id, class: "messages", role: "log", "aria-label": t("messages"), onkeydown },
    h("div", {}, ...(all.length ? threads : [empty])));
}

/** Tab stops at the newest message, and the arrows lead to the others. */
function onkeydown(event) {
  const step = { ArrowUp: -1, ArrowDown: 1 }[event.key];
  if (!step || !event.target.matches(".message")) return;
  const all = [...event.currentTarget.querySelectorAll(".message")];
  all[all.indexOf(event.target) + step]?.focus();
  event.preventDefault();
}

function message(pane, each, isNewest) {
  const at = { who: pane.who, message: each.id };
  const isOwn = each.sender === pane.who;
  const story = state.records.get(`story:${each.id}`);
  const attributes = {
    key: each.id,
    class: isOwn ? "message own" : "message",
    tabindex: isNewest ? 0 : -1,
    "data-id": each.id,
    "aria-label": nameOf(each.sender),
    "aria-busy": each.streaming && "true",
  };
  const heading = h("header", {},
    h("b", {}, nameOf(each.sender)),
    h("time", {}, clock(each.time).slice(0, 5)),
    each.edited && h("span", {}, t("edited")),
    each.buzzed?.length > 0
      && h("span", { class: "tag", "data-color": "red" }, t("buzzed", each.buzzed.map(nameOf).join(", "))),
    ["unhandled", "failed", "dead"].includes(story?.status) && status(story));
  const body = each.recalled
    ? [h("p", { class: "gone" }, t("recalled"))]
    : [tools(pane, each, at), bubble(each, at), reactions(each, at)];
  return h("article", attributes, avatar(each.sender), h("div", { class: "said" }, heading, ...body));
}

function bubble(each, at) {
  const quoted = state.records.get(each.quotes);
  return h("div", { class: "bubble", "data-kind": each.kind, ...cardHandlers(at) },
    quoted && h("p", { class: "quoted" }, `${t("quoting", nameOf(quoted.sender))}: ${gist(quoted)}`),
    each.drawing);
}

function tools(pane, each, at) {
  return h("div", { class: "tools" },
    button(t("react"), () => chooseEmoji(at)),
    !each.topic && button(t("quote"), () => replyTo(pane, "quote", each.id)),
    button(t("topic"), () => replyTo(pane, "topic", each.topic || each.id)),
    each.sender === pane.who && button(t("recall"), () => attempt("recall", at)),
    button("JSON", () => showText(`${each.kind} · ${each.id}`, each.json)));
}

function reactions(each, at) {
  const pills = each.reactions.map(([emoji, people]) =>
    button(`${EMOJI.get(emoji) ?? emoji} ${people.map(nameOf).join(", ")}`,
      () => attempt("react", { ...at, emoji }),
      { title: emoji, "aria-pressed": String(people.includes(at.who)) }));
  return pills.length > 0 && h("div", { class: "reactions" }, ...pills);
}

async function chooseEmoji(at) {
  const choices = [...EMOJI].map(([name, likeness]) =>
    h("button", { value: name, title: name, "aria-label": name }, likeness));
  const emoji = await dialog(t("react"), [h("div", { class: "emoji" }, ...choices)], []);
  if (emoji) await attempt("react", { ...at, emoji });
}
