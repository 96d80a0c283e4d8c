// All that the page itself says, in English and in Chinese.

import { state } from "./state.js";

const WORDS = {
  approximate: [
    "The drawing is approximate: Feishu and Lark look different in their details.",
    "页面仅为近似绘制，细节与飞书、Lark 客户端不同。",
  ],
  connected: ["Connected", "已连接"],
  connecting: ["Starting…", "启动中…"],
  offline: ["Not running: see the terminal", "未运行，请查看终端"],
  reloaded: ["The bot was reloaded, and its chats begin anew", "机器人已重新加载，会话重新开始"],
  otherLanguage: ["中文", "English"],
  dark: ["Dark", "深色"],
  light: ["Light", "浅色"],
  ok: ["OK", "确定"],
  cancel: ["Cancel", "取消"],
  close: ["Close", "关闭"],
  refused: ["That did not work: {}", "操作失败：{}"],

  people: ["People", "成员"],
  addPerson: ["Add a person", "添加成员"],
  name: ["Name", "姓名"],
  nobody: ["Choose somebody to play, at the top.", "请在顶部选择要扮演的成员。"],
  chats: ["Chats", "会话"],
  group: ["Group", "群聊"],
  unread: ["{} unread", "{} 条未读"],
  messages: ["Messages", "消息"],
  emptyDirect: ["Say something to the bot.", "对机器人说点什么吧。"],
  emptyGroup: ["Type @ to mention the bot.", "输入 @ 可提及机器人。"],
  everyone: ["all", "所有人"],

  write: ["Message as {}", "以 {} 的身份发消息"],
  send: ["Send", "发送"],
  attach: ["Attach files or pictures", "添加文件或图片"],
  remove: ["Remove {}", "移除 {}"],
  tooLarge: ["A message can hold 30 MB of files", "一条消息的附件不能超过 30 MB"],
  quoting: ["Reply to {}", "回复 {}"],
  inTopic: ["In the topic of {}", "回复 {} 的话题"],

  react: ["React", "表情"],
  quote: ["Reply", "回复"],
  topic: ["Reply in topic", "回复话题"],
  recall: ["Recall", "撤回"],
  recalled: ["This message was recalled", "此消息已撤回"],
  edited: ["edited", "已编辑"],
  buzzed: ["Buzzed {}", "已加急 {}"],
  picture: ["[Picture]", "[图片]"],
  template: ["A template, which only the platform can draw", "卡片模板，只能由飞书绘制"],
  unknown: ["Not drawn here", "此处不绘制"],
  required: ["This is required", "此项必填"],
  outsiders: ["Not in this chat", "不在此会话中"],
  previous: ["Previous page", "上一页"],
  next: ["Next page", "下一页"],
  clickFailed: ["The bot failed to answer this click", "机器人处理此操作时出错"],
  authorize: ["Let the bot act as {}?", "允许机器人以 {} 的身份操作吗？"],
  allow: ["Allow", "允许"],
  decline: ["Decline", "拒绝"],

  events: ["Events", "事件"],
  noEvents: ["Each event that the bot gets appears here.", "机器人收到的每个事件都会显示在这里。"],
  skip: ["Skip time", "快进时间"],
  amount: ["How long", "时长"],
  unit: ["Unit", "单位"],
  second: ["seconds", "秒"],
  minute: ["minutes", "分钟"],
  hour: ["hours", "小时"],
  day: ["days", "天"],
  ahead: ["{} ahead", "已快进 {}"],
  skipped: ["Skipped {}", "快进 {}"],
  restart: ["Restart bot", "重启机器人"],
  restarted: ["Restarted", "重启"],
  paste: ["Paste event", "粘贴事件"],
  pasteHint: [
    "An event's JSON, or a line from lark-trio inbox show",
    "事件的 JSON，或 lark-trio inbox show 输出的一行",
  ],
  deliver: ["Deliver", "投递"],
  again: ["Deliver again", "再次投递"],
  traceback: ["Traceback", "调用栈"],
  takenBy: ["with “{}”", "由“{}”接收"],
  running: ["Running", "运行中"],
  runsAgain: ["Run {}", "第 {} 次运行"],
};

/** The server's refusals are in English. These stand for them in Chinese, by what was asked. */
const REFUSALS = {
  join: "姓名最多 40 个字符，不能含 @，不能是 bot 或 all；成员最多 50 位",
  skip: "时长须大于 0，且不超过 100 年",
  paste: "这不是事件：JSON 须有 header，其中含 event_type",
  authorize: "此授权请求已失效",
};

/** For what `post` threw. */
export function refusal({ message, cause }) {
  if (!state.online) return t("offline");
  return t("refused", (state.language === "zh" && REFUSALS[cause]) || message);
}

/** What can happen to an event. */
const STEPS = {
  stored: ["Queued", "排队中"],
  duplicate: ["Duplicate", "重复投递"],
  refused: ["Refused", "已拒收"],
  began: ["Began", "开始"],
  call: ["Called", "调用"],
  waits: ["Waits", "等待"],
  resumed: ["Resumed", "继续"],
  failed: ["Failed", "失败"],
  handled: ["Handled", "已处理"],
  unhandled: ["No handler", "无处理函数"],
  dead: ["Dead", "死信"],
  cancelled: ["Cancelled", "已取消"],
};

const inLanguage = (pair) => pair[state.language === "zh" ? 1 : 0];

export const stepName = (what) => (what in STEPS ? inLanguage(STEPS[what]) : what);

export function t(name, value = "") {
  return inLanguage(WORDS[name]).replace("{}", () => value);
}

/** Likenesses of some of the platform's emoji, by its names for them. */
export const EMOJI = new Map(Object.entries({
  THUMBSUP: "👍", ThumbsDown: "👎", OK: "👌", DONE: "✅", CheckMark: "✔️", CrossMark: "❌",
  THANKS: "🙏", APPLAUSE: "👏", MUSCLE: "💪", SMILE: "😄", LAUGH: "😆", THINKING: "🤔",
  CRY: "😢", HEART: "❤️", PARTY: "🎉", Fire: "🔥", OnIt: "🫡", Typing: "⌨️",
}));

export const UNITS = { day: 86400, hour: 3600, minute: 60, second: 1 };

export function duration(seconds) {
  const parts = [];
  for (const [unit, size] of Object.entries(UNITS)) {
    const count = size > 1 ? Math.floor(seconds / size) : seconds;
    seconds -= count * size;
    if (count) parts.push(count.toLocaleString(state.language, { style: "unit", unit }));
  }
  return parts.join(" ");
}

export function clock(time) {
  return new Date(time * 1000).toTimeString().slice(0, 8);
}
