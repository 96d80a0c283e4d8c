// What the page knows, and its two ways to the server.

/** Only the tab's own: the chats themselves are the server's. */
export const state = {
  language: localStorage.language ?? (navigator.language.startsWith("zh") ? "zh" : "en"),
  theme: localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light"),
  online: false,
  /** The server's, by id: the outline, each message and each story. */
  records: new Map(),
  /** Each person's side of things, by open id. */
  panes: new Map(),
  /** The names that were added here, to add again after a reload. */
  added: new Set(),
  toasts: [],
  /** Draws the page again. */
  changed() {},
};

export const outline = () => state.records.get("outline");

export function nameOf(id) {
  return id === "ou_bot" ? "Bot" : (outline().people.find((each) => each.id === id)?.name ?? id);
}

/** Ask the server to do something. It throws if that is refused. */
export async function post(action, body = {}) {
  const response = await fetch(action, { method: "POST", body: JSON.stringify(body) });
  const result = await response.json();
  if (!response.ok) throw new Error(result.error, { cause: action });
  return result;
}

/** Each answer comes when there is news after `cursor`. */
export async function changes(cursor, signal) {
  const query = new URLSearchParams({ since: cursor, lang: state.language });
  return (await fetch(`changes?${query}`, { signal })).json();
}

/** A passing notice in one person's pane, or for no `who` over the whole page. */
export function toast(who, type, text) {
  const shown = { who, type, text };
  state.toasts = [...state.toasts.filter((each) => each.who !== who), shown];
  state.changed();
  setTimeout(() => {
    state.toasts = state.toasts.filter((each) => each !== shown);
    state.changed();
  }, 5000);
}
