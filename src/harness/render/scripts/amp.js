import { runHooks } from "./run-hooks.js";

/** @typedef {{tool?: string, input?: object, output?: unknown, message?: string}} AmpEvent */

/** @param {{on: (name: string, handler: (event: AmpEvent) => Promise<object | undefined>) => void}} amp */
export default function (amp) {
  for (const name of ["session.start", "agent.start", "tool.call", "tool.result", "agent.end"]) {
    amp.on(name, async ({ tool, input, output, message }) => {
      const refusal = await runHooks(name, { cwd: process.cwd(), tool, input, output, prompt: message });
      if (name !== "tool.call") return undefined;
      return refusal ? { action: "reject-and-continue", message: refusal } : { action: "allow" };
    });
  }
}
