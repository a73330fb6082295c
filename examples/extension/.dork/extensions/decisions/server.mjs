// An MCP server on stdio, with no dependencies. It keeps one decision a line in the extension's data folder.

import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { createInterface } from "node:readline";

/** @typedef {{at: string, decision: string, reason: string}} Entry */

const log = `${process.env.DORKOS_EXTENSION_DATA}/decisions.jsonl`;
const text = { type: "string" };
const tools = [
  {
    name: "list",
    description: "List the latest decisions, or those that mention some words.",
    inputSchema: { type: "object", properties: { about: text } },
    annotations: { readOnlyHint: true },
  },
  {
    name: "record",
    description: "Record a decision and its reason.",
    inputSchema: { type: "object", properties: { decision: text, reason: text }, required: ["decision", "reason"] },
    annotations: { destructiveHint: false },
  },
];

/**
 * @param {string} name
 * @param {Record<string, unknown>} input
 * @returns {Entry[]}
 */
function call(name, { about = "", decision, reason }) {
  if (name === "record") {
    if (typeof decision !== "string" || typeof reason !== "string" || !decision.trim()) throw new Error("give a decision and a reason");
    const entry = { at: new Date().toISOString(), decision, reason };
    appendFileSync(log, `${JSON.stringify(entry)}\n`);
    return [entry];
  }
  if (name !== "list") throw new Error(`there is no tool ${name}`);
  /** @type {Entry[]} */
  const entries = existsSync(log) ? readFileSync(log, "utf8").split("\n").filter(Boolean).map((line) => JSON.parse(line)) : [];
  const words = String(about).toLowerCase();
  return entries.filter((entry) => `${entry.decision} ${entry.reason}`.toLowerCase().includes(words)).slice(-100).reverse();
}

/**
 * @param {string} method
 * @param {{name: string, arguments?: Record<string, unknown>}} params
 */
function answer(method, params) {
  if (method === "initialize") return { protocolVersion: "2025-06-18", capabilities: { tools: {} }, serverInfo: { name: "decisions", version: "1.0.0" } };
  if (method === "tools/list") return { tools };
  if (method === "tools/call") return { content: [{ type: "text", text: JSON.stringify(call(params.name, params.arguments ?? {})) }] };
  if (method === "ping") return {};
  throw new Error(`there is no method ${method}`);
}

for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) continue;
  try {
    console.log(JSON.stringify({ jsonrpc: "2.0", id, result: answer(method, params) }));
  } catch (error) {
    console.log(JSON.stringify({ jsonrpc: "2.0", id, error: { code: -32602, message: String(error) } }));
  }
}
