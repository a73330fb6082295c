// Listens to the daemon, and has the page follow.

import { hear } from "./bell.js";
import { morph } from "./dom.js";

/** A burst of changes is fetched no more often than this, in milliseconds. */
const PAUSE = 120;

let isFetching = false;
let isBehind = false;

/** @param {() => void} change Keeps the end of a transcript in view, if it was. */
function keepingEnd(change) {
  const page = document.documentElement;
  const wasAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < 80;
  change();
  if (wasAtEnd && document.getElementById("transcript")) page.scrollTop = page.scrollHeight;
}

async function fetchPage() {
  const response = await fetch(location.href);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  // Signed out, or what the page showed is gone.
  if (response.redirected || response.status === 403 || response.status === 404) return location.reload();
  if (!response.ok || isBehind) return;
  document.title = fresh.title;
  keepingEnd(() => {
    for (const region of document.querySelectorAll("[data-live]")) {
      const now = fresh.getElementById(region.id);
      if (now) morph(region, now);
    }
  });
  document.dispatchEvent(new Event("refreshed"));
}

let isWanted = false;

/** @param {boolean} isOwnChange If so, a page that is already on its way is too old to show. */
export async function refresh(isOwnChange = false) {
  isWanted = true;
  isBehind ||= isOwnChange;
  if (isFetching) return;
  isFetching = true;
  while (isWanted) {
    isWanted = isBehind = false;
    // The stream tells of a daemon that has gone, and asks again when it is back.
    await fetchPage().catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, PAUSE));
  }
  isFetching = false;
}

/** @param {{html: string, partial: string, next: number}} news */
function addToTranscript({ html, partial, next }) {
  keepingEnd(() => {
    document.getElementById("transcript")?.setAttribute("data-from", String(next));
    document.getElementById("events")?.insertAdjacentHTML("beforeend", html);
    document.getElementById("partial")?.replaceChildren(partial);
  });
}

/** @type {EventSource | null} */
let stream = null;
/** Of several tabs, one keeps listening while hidden, and makes the sounds. A browser allows few connections. */
let isLeader = !navigator.locks;

function connect() {
  if (document.hidden && !isLeader) {
    stream?.close();
    stream = null;
  }
  if (stream || (document.hidden && !isLeader)) return;
  const { follow, from } = document.getElementById("transcript")?.dataset ?? {};
  const opened = (stream = new EventSource(follow ? `/api/events?${follow}&from=${from}` : "/api/events"));
  opened.addEventListener("pulse", (event) => {
    document.getElementById("offline")?.toggleAttribute("hidden", true);
    hear(JSON.parse(event.data), isLeader);
    if (!document.hidden) refresh();
  });
  opened.addEventListener("transcript", (event) => addToTranscript(JSON.parse(event.data)));
  // Left to itself it would reconnect at the old place in the transcript.
  opened.addEventListener("error", () => {
    opened.close();
    setTimeout(() => {
      if (stream !== opened) return;
      stream = null;
      document.getElementById("offline")?.toggleAttribute("hidden", false);
      refresh();
      connect();
    }, 1000);
  });
}

export function start() {
  if (document.getElementById("dock")) document.documentElement.scrollTop = document.documentElement.scrollHeight;
  navigator.locks?.request("leader", () => {
    isLeader = true;
    connect();
    return new Promise(() => {});
  });
  document.addEventListener("visibilitychange", () => {
    connect();
    if (!document.hidden) refresh();
  });
  connect();
}
