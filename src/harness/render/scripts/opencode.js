import { runHooks } from "./run-hooks.js";

/** @typedef {{sessionID: string, tool?: string, args?: object}} Call */

/** @param {{directory: string}} context */
export const DorkosHooks = async ({ directory: cwd }) => ({
  /** @param {{event: {type: string, properties?: {sessionID?: string}}}} input */
  event: async ({ event }) => {
    await runHooks(event.type, { cwd, session: event.properties?.sessionID });
  },
  /** @type {(call: Call, message: {parts: {text?: string}[]}) => Promise<void>} */
  "chat.message": async (call, { parts }) => {
    const prompt = parts.map((part) => part.text ?? "").join("");
    const refusal = await runHooks("chat.message", { cwd, session: call.sessionID, prompt });
    if (refusal) throw new Error(refusal);
  },
  /** @type {(call: Call, output: {args: object}) => Promise<void>} */
  "tool.execute.before": async (call, { args }) => {
    const refusal = await runHooks("tool.execute.before", { cwd, session: call.sessionID, tool: call.tool, input: args });
    if (refusal) throw new Error(refusal);
  },
  /** @type {(call: Call, result: {output: string}) => Promise<void>} */
  "tool.execute.after": async (call, { output }) => {
    await runHooks("tool.execute.after", { cwd, session: call.sessionID, tool: call.tool, input: call.args, output });
  },
  /** @param {Call} call */
  "experimental.session.compacting": async (call) => {
    await runHooks("experimental.session.compacting", { cwd, session: call.sessionID });
  },
});
