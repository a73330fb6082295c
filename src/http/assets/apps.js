// An app's page has no way out of its sandbox but this: it can call the tools of its own extension.

import { call, leaveFor } from "./api.js";

addEventListener("message", async ({ source, data }) => {
  const frame = document.querySelector("iframe");
  const page = frame?.contentWindow;
  if (!page || source !== page || typeof data?.tool !== "string") return;
  const answer = await call(`POST /api/extensions/${frame.dataset.extension}/calls`, { tool: data.tool, input: data.input ?? {} }).then(
    (result) => ({ result }),
    (error) => ({ error: error.message }),
  );
  // A sandbox has no origin that could be named.
  page.postMessage({ id: data.id, ...answer }, "*");
});

// A page that loaded before this script has called with nobody listening, so it starts over.
document.querySelectorAll("iframe").forEach((frame) => frame.replaceWith(frame.cloneNode()));

document.addEventListener("click", async (event) => {
  const link = event.target instanceof Element && event.target.closest("a[data-retry]");
  if (!(link instanceof HTMLAnchorElement)) return;
  event.preventDefault();
  await call(`POST /api/extensions/${link.dataset.retry}/retry`, {}).catch(() => {});
  leaveFor(link.href);
});
