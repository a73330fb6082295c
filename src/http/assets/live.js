// Listens to the daemon, and has the page follow.

import { fetchPage, isLeaving } from "./api.js";
import { hear } from "./bell.js";
import { morph } from "./dom.js";
import { restoreDrafts } from "./drafts.js";
import { isLeader, listen } from "./stream.js";

/** A burst of changes is fetched no more often than this, in milliseconds. */
const PAUSE = 120;

let isFetching = false;
let isBehind = false;

/** @param {() => void} change Keeps the end of a transcript in view, if it was. */
function keepingEnd(change) {
  const page = document.documentElement;
  const wasAtEnd = page.scrollHeight - page.scrollTop - page.clientHeight < 80;
  change();
  if (wasAtEnd && document.querySelector("#transcript, #dock")) page.scrollTop = page.scrollHeight;
}

/** @type {WeakMap<Element, number>} When each form that must not be hit by chance last came, or moved. */
const moved = new WeakMap();

/** @param {Element} form Whether a click on it may have been meant for what was there before, as a double click's second is. */
export const hasJustMoved = (form) => performance.now() - (moved.get(form) ?? -Infinity) < 500;

/** @param {() => void} change */
function notingMoves(change) {
  const places = () => new Map([...document.querySelectorAll("[data-guarded]")].map((form) => [form, form.getBoundingClientRect().top]));
  const before = places();
  change();
  places().forEach((top, form) => before.get(form) === top || moved.set(form, performance.now()));
}

/** Whether the page is being loaded anew by us, so that its drafts come back. */
export let isReloading = false;

async function follow() {
  const { response, isGone, fresh } = await fetchPage();
  if (isLeaving) return;
  isReloading = isGone;
  if (isReloading) return location.reload();
  if (!response.ok || isBehind) return;
  const focused = document.activeElement;
  const morphAll = () => {
    for (const region of document.querySelectorAll("[data-live]")) {
      const now = fresh.getElementById(region.id);
      if (now) morph(region, now);
    }
  };
  document.title = fresh.title;
  notingMoves(() => keepingEnd(morphAll));
  // Not on the next card's button, where a second Enter would approve it unread.
  if (focused && !focused.isConnected) document.getElementById("main")?.focus({ preventScroll: true });
  restoreDrafts();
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
    await follow().catch(() => {});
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

function url() {
  const { follow, from } = document.getElementById("transcript")?.dataset ?? {};
  return follow ? `/api/events?${follow}&from=${from}` : "/api/events";
}

/** @param {import("./bell.js").Pulse} news */
function pulse(news) {
  document.getElementById("offline")?.toggleAttribute("hidden", true);
  document.querySelectorAll("[data-added=until-back]").forEach((line) => line.remove());
  hear(news, isLeader);
  if (!document.hidden) refresh();
}

function onLoss() {
  document.getElementById("offline")?.toggleAttribute("hidden", false);
  refresh();
}

export function start() {
  if (document.getElementById("dock")) document.documentElement.scrollTop = document.documentElement.scrollHeight;
  restoreDrafts();
  document.addEventListener("visibilitychange", () => document.hidden || refresh());
  listen({ url, on: { pulse, transcript: addToTranscript }, onLoss });
}
