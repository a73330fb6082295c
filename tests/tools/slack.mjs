// A stand-in for Slack's Web API and Socket Mode (https://docs.slack.dev), with one bot, UBOT.
// Its controls are those of telegram.mjs. A chat that starts with C is a channel, and `unread` are the
// envelopes that have not been acknowledged. Each message is brought twice, as Slack may.
import { accountOf, check, load, serve } from "./stand-in.mjs";

const { WebSocketServer } = load("ws");
const [sent, unread] = [[], new Map()];
let count = 0;

const ok = (fields) => ({ status: 200, body: { ok: true, ...fields } });
const error = (code) => ({ status: 200, body: { ok: false, error: code } });
const nextTs = () => `1800000000.${String(++count).padStart(6, "0")}`;
const channelOf = (id) => id.replace(/^U/, "D");

function bring(type, payload) {
  const envelope = { envelope_id: `envelope-${++count}`, type, payload, accepts_response_payload: false };
  unread.set(envelope.envelope_id, envelope);
  for (const socket of sockets.clients) socket.send(JSON.stringify(envelope));
  return ok();
}

function contentOf({ channel, text, blocks, parse, link_names }) {
  check(channel && text, "channel is required, and text is for notifications");
  check(!/[<>]/.test(text) && parse === "none" && !link_names, "this could ping someone");
  const [{ type, elements }, actions] = blocks;
  const [element] = elements[0].elements;
  check(type === "rich_text" && elements[0].type === "rich_text_section" && element.type === "text", "this would not be plain text");
  check(element.text.trim() && element.text.length <= 3000, "a block's text has 1-3000 characters");
  const buttons = actions?.elements ?? [];
  for (const button of buttons) check(button.text.type === "plain_text" && button.value.length <= 2000, "that is no button");
  check(new Set(buttons.map((button) => button.action_id)).size === buttons.length, "an action_id is unique in its block");
  return { text: element.text, buttons: Object.fromEntries(buttons.map((button) => [button.text.text, button.value])) };
}

const methods = {
  "auth.test": () => ok({ user_id: "UBOT", bot_id: "B1", team_id: "T1" }),
  "apps.connections.open": () => ok({ url: `ws://127.0.0.1:${server.address().port}/link/?ticket=1` }),
  "chat.postMessage"(input) {
    check(input.unfurl_links === false && input.unfurl_media === false, "links would be previewed");
    const message = { ...contentOf(input), id: nextTs(), chat: channelOf(input.channel), thread: input.thread_ts, at: Date.now() };
    sent.push(message);
    bring("events_api", { type: "event_callback", event: { type: "message", channel_type: "im", channel: message.chat, user: "UBOT", bot_id: "B1", ts: message.id, text: input.text } });
    return ok({ channel: message.chat, ts: message.id });
  },
  "chat.update"(input) {
    const message = sent.find(({ id, chat }) => id === input.ts && chat === input.channel);
    if (!message) return error("message_not_found");
    Object.assign(message, contentOf(input));
    return ok({ channel: message.chat, ts: message.id });
  },
};

const controls = {
  say({ user, chat = user, text, replyTo }) {
    const escaped = text.replace(/[&<>]/g, (sign) => ({ "&": "&amp;", "<": "&lt;", ">": "&gt;" })[sign]).replace("@dork_bot", "<@UBOT>");
    const channel_type = chat.startsWith("C") ? "channel" : "im";
    const event = { type: "message", channel: channelOf(chat), channel_type, user, text: escaped, ts: nextTs(), thread_ts: replyTo };
    bring("events_api", { type: "event_callback", event });
    return bring("events_api", { type: "event_callback", event });
  },
  press({ user, chat = user, value }) {
    const actions = [{ type: "button", action_id: value, value, action_ts: nextTs() }];
    return bring("interactive", { type: "block_actions", user: { id: user, username: `user${user}` }, channel: { id: channelOf(chat) }, message: {}, actions });
  },
  sent: () => ({ status: 200, body: sent }),
  unread: () => ({ status: 200, body: [...unread.values()] }),
  refresh() {
    for (const socket of sockets.clients) socket.send(JSON.stringify({ type: "disconnect", reason: "refresh_requested" }));
    return ok();
  },
};

const server = serve(({ method, url, headers, body }) => {
  const [name, token] = [url.pathname.slice(1), headers.authorization?.replace("Bearer ", "")];
  check(method === "POST" && name in methods, `there is no ${method} ${name}`);
  check(headers["content-type"] === "application/json; charset=utf-8", "missing_charset");
  if (!accountOf(token)) return error("invalid_auth");
  if (!token.startsWith(name === "apps.connections.open" ? "xapp-" : "xoxb-")) return error("not_allowed_token_type");
  return methods[name](JSON.parse(body));
}, controls);

const sockets = new WebSocketServer({ server });
sockets.on("connection", (socket) => {
  socket.on("error", () => {});
  socket.on("message", (text) => unread.delete(JSON.parse(text).envelope_id));
  for (const message of [{ type: "hello", num_connections: 1 }, ...unread.values()]) socket.send(JSON.stringify(message));
});
