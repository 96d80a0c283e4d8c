// Writing a message: its text, its mentions, its files, and what it answers.

import { attempt } from "./dialogs.js";
import { button, h } from "./dom.js";
import { gist } from "./messages.js";
import { nameOf, state, toast } from "./state.js";
import { t } from "./words.js";

const MAX_BYTES = 30 * 1024 * 1024;
const PICTURES = ["image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"];
const MENTION = /[@＠]([^\s@＠]*)$/;

export const boxOf = (pane) => document.getElementById(`write-${pane.who}`);

/** `how` is "quote" or "topic". */
export function replyTo(pane, how, id) {
  pane.reply = { how, id };
  state.changed();
  boxOf(pane).focus();
}

export function attach(pane, files) {
  const all = [...pane.files, ...files];
  if (all.reduce((sum, file) => sum + file.size, 0) > MAX_BYTES) toast(pane.who, "error", t("tooLarge"));
  else pane.files = all;
  state.changed();
  boxOf(pane).focus();
}

export function composer(pane, chat) {
  const label = t("write", nameOf(pane.who));
  const option = (index) => `mention-${pane.who}-${index}`;
  const offers = pane.offers.map((name, index) =>
    h("li", {
      id: option(index),
      role: "option",
      "aria-selected": String(index === pane.offered),
      onmousedown(event) {
        event.preventDefault();
        mention(pane, name);
      },
    }, name));
  const picker = h("input", {
    type: "file",
    multiple: true,
    hidden: true,
    onchange({ target }) {
      attach(pane, target.files);
      target.value = "";
    },
  });
  return h("div", { class: "composer" },
    offers.length > 0 && h("ul", { role: "listbox", "aria-label": t("people") }, ...offers),
    h("div", { class: "chips" }, ...chips(pane)),
    h("div", { class: "writing" },
      h("textarea", {
        id: `write-${pane.who}`,
        rows: 1,
        placeholder: label,
        "aria-label": label,
        "aria-activedescendant": offers.length > 0 && option(pane.offered),
        oninput: () => offer(pane, mentionable(pane, chat)),
        onkeydown: (event) => onKey(pane, chat, event),
        onblur: () => offer(pane, []),
        onpaste(event) {
          if (!event.clipboardData.files.length) return;
          event.preventDefault();
          attach(pane, event.clipboardData.files);
        },
      }),
      picker,
      button("+", ({ target }) => target.previousSibling.click(),
        { class: "button attach", title: t("attach"), "aria-label": t("attach") }),
      button(t("send"), () => send(pane, chat), { class: "button primary filled" })));
}

function chips(pane) {
  const chip = (text, drop) =>
    h("span", {}, h("span", {}, text), button("×", () => {
      drop();
      state.changed();
      boxOf(pane).focus();
    }, { "aria-label": t("remove", text) }));
  const found = pane.files.map((file) =>
    chip(file.name, () => (pane.files = pane.files.filter((other) => other !== file))));
  const target = state.records.get(pane.reply?.id);
  if (!target) return found;
  const about = t(pane.reply.how === "quote" ? "quoting" : "inTopic", nameOf(target.sender));
  return [chip(`${about}: ${gist(target)}`, () => (pane.reply = null)), ...found];
}

function mentionable(pane, chat) {
  const box = boxOf(pane);
  const typed = MENTION.exec(box.value.slice(0, box.selectionStart))?.[1].toLowerCase();
  if (typed === undefined || !chat.group) return [];
  const others = chat.members.filter((id) => id !== pane.who).map(nameOf);
  return ["Bot", ...others, t("everyone")].filter((name) => name.toLowerCase().startsWith(typed));
}

function offer(pane, names, index = 0) {
  if (!names.length && !pane.offers.length) return;
  Object.assign(pane, { offers: names, offered: index });
  state.changed();
}

function mention(pane, name) {
  const box = boxOf(pane);
  const end = box.selectionStart;
  box.setRangeText(`@${name} `, MENTION.exec(box.value.slice(0, end))?.index ?? end, end, "end");
  offer(pane, []);
}

function onKey(pane, chat, event) {
  const { key, shiftKey, target: box } = event;
  const { offers, offered } = pane;
  const step = { ArrowUp: -1, ArrowDown: 1 }[key];
  if (event.isComposing || event.keyCode === 229) return; // it is the input method's key
  if (offers.length && step) offer(pane, offers, (offered + step + offers.length) % offers.length);
  else if (offers.length && (key === "Enter" || key === "Tab")) mention(pane, offers[offered]);
  else if (offers.length && key === "Escape") offer(pane, []);
  else if (key === "Escape") replyTo(pane, null, null);
  else if (key === "Enter" && !shiftKey) send(pane, chat);
  else if (key === "ArrowUp" && !box.value) box.value = pane.lastText;
  else return;
  event.preventDefault();
}

function send(pane, chat) {
  const box = boxOf(pane);
  const { files, reply } = pane;
  const text = box.value.trim();
  if (!text && !files.length) return;
  const answers = state.records.has(reply?.id) ? { [reply.how]: reply.id } : {};
  box.value = "";
  // A topic goes on until it is left, and a quote is for one message.
  Object.assign(pane, { files: [], offers: [], reply: answers.topic ? reply : null });
  Object.assign(pane, { lastText: text || pane.lastText, follows: true });
  state.changed();
  pane.sending = pane.sending.then(async () => { // in the order in which they were written
    try {
      const body = { who: pane.who, chat: chat.id, text, files: await Promise.all(files.map(read)) };
      if (await attempt("say", { ...body, ...answers })) return;
    } catch (unreadable) {
      toast(pane.who, "error", t("refused", unreadable.message));
    }
    box.value ||= text;
    attach(pane, files);
  });
}

function read(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(reader.error);
    reader.onload = () => resolve({
      name: file.name,
      image: PICTURES.includes(file.type),
      data: reader.result.split(",")[1] ?? "",
    });
    reader.readAsDataURL(file);
  });
}
