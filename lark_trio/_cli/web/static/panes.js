// The people who can be played, and a pane for each who is.

import { attach, boxOf, composer } from "./composer.js";
import { dialog, toasts } from "./dialogs.js";
import { button, h } from "./dom.js";
import { avatar, messageList } from "./messages.js";
import { nameOf, outline, post, state } from "./state.js";
import { t } from "./words.js";

function paneOf(who) {
  if (!state.panes.has(who)) {
    const groups = outline().chats.filter(({ group }) => group);
    state.panes.set(who, {
      who,
      isOpen: state.panes.size < 2,
      chat: "",
      /** By chat: the last message that this person has had before them. */
      seen: new Map(groups.map(({ id, messages }) => [id, messages.at(-1)])),
      reply: null,
      files: [],
      /** The names that the mention being typed could be, and the index of the marked one. */
      offers: [],
      offered: 0,
      lastText: "",
      sending: Promise.resolve(),
      /** Whether to scroll to their next message. */
      follows: false,
      followed: "",
    });
  }
  return state.panes.get(who);
}

const everybody = () => outline().people.map(({ id }) => paneOf(id));

function chatsOf(pane) {
  const own = outline().chats.filter(({ members }) => members.includes(pane.who));
  return own.sort((a, b) => a.group - b.group);
}

/** A person's own direct chat comes first. */
function titleOf(chat, index) {
  return index === 0 ? "Bot" : chat.id === "oc_group" ? t("group") : chat.id;
}

function currentChat(pane) {
  const chats = chatsOf(pane);
  return chats.find(({ id }) => id === pane.chat) ?? chats.find(({ group }) => group === outline().in_group);
}

function unread(pane, chats) {
  const count = chats
    .filter((chat) => !(pane.isOpen && chat === currentChat(pane)))
    .flatMap(({ id, messages }) => messages.slice(messages.indexOf(pane.seen.get(id)) + 1))
    .filter((id) => state.records.get(id).sender !== pane.who).length;
  return count > 0 && h("span", { class: "unread", role: "img", "aria-label": t("unread", count) }, `${count}`);
}

export function people() {
  const toggles = everybody().map((pane) =>
    h("button", {
      key: pane.who,
      type: "button",
      title: pane.who,
      "aria-pressed": String(pane.isOpen),
      onclick() {
        pane.isOpen = !pane.isOpen;
        state.changed();
        boxOf(pane)?.focus();
      },
    }, avatar(pane.who), nameOf(pane.who), !pane.isOpen && unread(pane, chatsOf(pane))));
  return h("nav", { class: "people", "aria-label": t("people") },
    ...toggles, button(t("addPerson"), addPerson, { class: "quiet" }));
}

function addPerson() {
  const input = h("input", { name: "name", required: true, maxlength: 40, autocomplete: "off" });
  dialog(t("addPerson"), [h("label", {}, t("name"), input)], undefined, async ({ name }) => {
    paneOf((await post("join", { name })).id).isOpen = true;
    state.added.add(name);
    state.changed();
  });
}

export function panes() {
  const open = everybody().filter(({ isOpen }) => isOpen);
  return h("main", {}, ...(open.length ? open.map(drawPane) : [h("p", { class: "empty" }, t("nobody"))]));
}

function drawPane(pane) {
  const current = currentChat(pane);
  pane.seen.set(current.id, current.messages.at(-1));
  const tabs = chatsOf(pane).map((chat, index) =>
    h("button", {
      key: chat.id,
      type: "button",
      title: chat.id,
      "aria-current": chat === current && "true",
      onclick() {
        Object.assign(pane, { chat: chat.id, reply: null, offers: [] });
        state.changed();
      },
    }, titleOf(chat, index), unread(pane, [chat])));
  const attributes = {
    key: pane.who,
    class: "pane",
    "aria-label": nameOf(pane.who),
    ondragover: (event) => event.preventDefault(),
    ondrop(event) {
      if (!event.dataTransfer.files.length) return;
      event.preventDefault();
      attach(pane, event.dataTransfer.files);
    },
  };
  return h("section", attributes,
    h("header", {},
      avatar(pane.who),
      h("h2", {}, nameOf(pane.who)),
      h("nav", { "aria-label": t("chats") }, ...tabs)),
    toasts(pane.who),
    messageList(pane, current),
    composer(pane, current));
}

/** Once drawn: show each person the message that they have just sent, wherever it stands. */
export function followSenders() {
  for (const pane of everybody().filter(({ isOpen, follows }) => isOpen && follows)) {
    const newest = boxOf(pane).closest(".pane").querySelector(".message.own[tabindex='0']");
    if (!newest || newest.dataset.id === pane.followed) continue;
    newest.scrollIntoView({ block: "nearest" });
    Object.assign(pane, { follows: false, followed: newest.dataset.id });
  }
}
