// A stand-in for Telegram's Bot API (https://core.telegram.org/bots/api), with one bot, @dork_bot.
//
//   POST /_/say     {user, chat, text, replyTo}   someone writes; a chat below 0 is a group
//   POST /_/press   {user, chat, value}           someone presses a button
//   GET  /_/sent    the bot's messages as they now read: [{id, chat, text, buttons, at}]
//   GET  /_/unread  the updates that the bot has not confirmed
import { EventEmitter, once } from "node:events";
import { accountOf, check, serve } from "./stand-in.mjs";

const ME = { id: 99, is_bot: true, first_name: "Dork", username: "dork_bot" };
const [sent, news] = [[], new EventEmitter()];
let [unread, lastUpdate, lastMessage] = [[], 500, 0];

const ok = (result) => ({ status: 200, body: { ok: true, result } });
const error = (status, description) => ({ status, body: { ok: false, error_code: status, description } });
const chatOf = (id) => ({ id: Number(id), type: id < 0 ? "supergroup" : "private" });
const person = (id) => ({ id: Number(id), is_bot: false, first_name: "Some", username: `user${id}` });

function bring(update) {
  unread.push({ update_id: ++lastUpdate, ...update });
  news.emit("update");
  return ok(true);
}

function contentOf({ chat_id, text, parse_mode, entities, link_preview_options, reply_markup }) {
  check(/^-?\d+$/.test(chat_id), "chat_id is required");
  check(text?.trim() && text.length <= 4096, "text has 1-4096 characters");
  check(!parse_mode && !entities && link_preview_options?.is_disabled, "this would not be plain text");
  const buttons = (reply_markup?.inline_keyboard ?? []).flat();
  for (const button of buttons) check(button.text && Buffer.byteLength(button.callback_data) <= 64, "callback_data has 1-64 bytes");
  return { text, buttons: Object.fromEntries(buttons.map((button) => [button.text, button.callback_data])) };
}

const methods = {
  getMe: () => ok(ME),
  async getUpdates({ offset = 0, timeout = 0 }) {
    check(Number.isInteger(offset) && Number.isInteger(timeout), "offset and timeout are integers");
    unread = unread.filter((update) => update.update_id >= offset);
    if (unread.length === 0) await once(news, "update", { signal: AbortSignal.timeout(timeout * 1000) }).catch(() => {});
    return ok(unread.slice(0, 100));
  },
  sendMessage(input) {
    sent.push({ ...contentOf(input), id: ++lastMessage, chat: String(input.chat_id), at: Date.now() });
    return ok({ message_id: lastMessage, date: 1, chat: chatOf(input.chat_id), from: ME, text: input.text });
  },
  editMessageText(input) {
    const message = sent.find(({ id, chat }) => id === input.message_id && chat === String(input.chat_id));
    if (!message) return error(400, "Bad Request: message to edit not found");
    Object.assign(message, contentOf(input));
    return ok({ message_id: message.id, date: 1, chat: chatOf(message.chat), text: message.text });
  },
  answerCallbackQuery({ callback_query_id }) {
    check(typeof callback_query_id === "string", "callback_query_id is required");
    return ok(true);
  },
};

const controls = {
  say({ user, chat = user, text, replyTo }) {
    const reply_to_message = replyTo && { message_id: replyTo, date: 1, chat: chatOf(chat), from: ME };
    return bring({ message: { message_id: ++lastMessage, date: 1, from: person(user), chat: chatOf(chat), text, reply_to_message } });
  },
  press({ user, chat = user, value }) {
    const message = { message_id: 1, date: 1, chat: chatOf(chat), from: ME };
    return bring({ callback_query: { id: String(lastUpdate), from: person(user), chat_instance: "1", message, data: value } });
  },
  sent: () => ({ status: 200, body: sent }),
  unread: () => ({ status: 200, body: unread }),
};

serve(({ url, headers, body }) => {
  const [, token, method] = url.pathname.match(/^\/bot([^/]+)\/(\w+)$/) ?? [];
  if (!accountOf(token)) return error(401, "Unauthorized");
  check(headers["content-type"].startsWith("application/json"), "the body is not marked as JSON");
  check(method in methods, `there is no method ${method}`);
  return methods[method](JSON.parse(body));
}, controls);
