// Puts each of OpenCode's tool calls before the guard. Whatever goes wrong refuses the call.
import { spawn } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";

/** @param {{directory: string}} context */
export const DorkosGuard = async ({ directory: cwd }) => {
  const hook = readFileSync(new URL("hook", import.meta.url), "utf8");
  writeFileSync(new URL("attached", import.meta.url), "");
  return {
    /** @type {(call: {tool: string}, output: {args: object}) => Promise<void>} */
    "tool.execute.before": ({ tool }, { args }) =>
      new Promise((pass, refuse) => {
        const child = spawn("/bin/sh", ["-c", hook], { stdio: ["pipe", "ignore", "pipe"] });
        let reason = "";
        child.stderr.on("data", (text) => (reason += text));
        child.on("error", refuse);
        child.on("close", (code) => (code === 0 ? pass() : refuse(new Error(reason.trim() || "the guard failed"))));
        child.stdin.on("error", refuse).end(JSON.stringify({ cwd, tool_name: tool, tool_input: args }));
      }),
  };
};
