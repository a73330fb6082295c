/** @typedef {{at: string, decision: string, reason: string}} Entry */

let lastId = 0;

/**
 * Calls one of this extension's tools, by way of the console around the page.
 * @param {string} tool
 * @param {Record<string, unknown>} input
 * @returns {Promise<Entry[]>}
 */
function call(tool, input) {
  const id = ++lastId;
  parent.postMessage({ id, tool, input }, "*");
  return new Promise((resolve, reject) => {
    addEventListener("message", function hear({ data }) {
      if (data.id !== id) return;
      removeEventListener("message", hear);
      if (data.error) reject(data.error);
      else resolve(JSON.parse(data.result.content[0].text));
    });
  });
}

/** @param {string} text */
const say = (text) => document.querySelector("p")?.replaceChildren(text);

/**
 * @param {string} tag
 * @param {string} textContent
 */
const element = (tag, textContent) => Object.assign(document.createElement(tag), { textContent });

async function show() {
  const entries = await call("list", {});
  const lines = entries.flatMap(({ at, decision, reason }) => [element("dt", decision), element("dd", `${reason} · ${new Date(at).toLocaleDateString()}`)]);
  document.querySelector("dl")?.replaceChildren(...lines);
  say(entries.length ? "" : "Nothing has been decided yet.");
}

const form = document.forms[0];
form.addEventListener("submit", (event) => {
  event.preventDefault();
  call("record", Object.fromEntries(new FormData(form))).then(() => form.reset()).then(show).catch(say);
});
show().catch(say);
