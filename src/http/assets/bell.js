// Sounds and notifications: a knock when something begins to wait for you, and a chime when nothing does any more.

import { call } from "./api.js";

/**
 * @typedef {object} Pulse
 * @property {number} count
 * @property {{key: string, title: string}[]} needs The first of them.
 * @property {number} turnsEnded
 * @property {{sounds: Record<keyof typeof SOUNDS, boolean>, notifyOnTurnCompleteWhileAway: boolean, browserPermissionPrimerDismissed: boolean}} notifications
 */

/** Each note's pitch in hertz, its start and its length in seconds. */
const SOUNDS = {
  knock: [[190, 0, 0.09], [170, 0.16, 0.11]],
  allClear: [[660, 0, 0.25], [990, 0.12, 0.4]],
  turnEnd: [[780, 0, 0.2]],
};

/** @type {AudioContext | undefined} */
let audio;

/** @param {keyof typeof SOUNDS} name */
function play(name) {
  audio ??= new AudioContext();
  // Until the person has touched a page the browser holds sounds back, and would play them all at once.
  if (audio.state === "suspended" && !navigator.userActivation?.hasBeenActive) return;
  audio.resume();
  for (const [frequency, start, length] of SOUNDS[name]) {
    const [note, volume, at] = [new OscillatorNode(audio, { frequency }), new GainNode(audio), audio.currentTime + start];
    volume.gain.setValueAtTime(name === "knock" ? 0.5 : 0.12, at).exponentialRampToValueAtTime(0.001, at + length);
    note.connect(volume).connect(audio.destination);
    note.start(at);
    note.stop(at + length);
  }
}

export const worker = async () => (await navigator.serviceWorker?.register("/worker.js")) && navigator.serviceWorker.ready;

/**
 * @param {string} tag One with the same tag takes its place, a push too.
 * @param {string} title
 * @param {string} body
 */
async function notify(tag, title, body) {
  if (!document.hasFocus() && globalThis.Notification?.permission === "granted") {
    await (await worker())?.showNotification(title, { body, tag, icon: "/icon-192.png" });
  }
}

async function quiet() {
  const shown = await (await navigator.serviceWorker?.getRegistration())?.getNotifications({ tag: "needs-you" });
  shown?.forEach((notification) => notification.close());
}

document.getElementById("primer")?.addEventListener("click", (event) => {
  if (!(event.target instanceof HTMLButtonElement)) return;
  document.getElementById("primer")?.remove();
  if (event.target.value === "allow") Notification.requestPermission();
  call("PUT /api/settings/notifications.browserPermissionPrimerDismissed", { value: true });
});

/** @type {Pulse | undefined} */
let last;

/**
 * @param {Pulse} pulse
 * @param {boolean} isLeader Whether this is the one tab that speaks.
 */
export function hear(pulse, isLeader) {
  const [before, settings] = [last ?? pulse, pulse.notifications];
  last = pulse;
  const wouldHelp = pulse.count > 0 && globalThis.Notification?.permission === "default";
  document.getElementById("primer")?.toggleAttribute("hidden", !wouldHelp || settings.browserPermissionPrimerDismissed);
  if (pulse.count === 0) quiet();
  if (!isLeader) return;

  // One that has only moved up the list, as another was answered, is not new.
  const movedUp = before.count > before.needs.length && pulse.count < before.count;
  const fresh = movedUp ? undefined : pulse.needs.find((need) => !before.needs.some((old) => old.key === need.key));
  if (fresh || pulse.count > before.count) {
    if (settings.sounds.knock) play("knock");
    notify("needs-you", "dorkos needs you", (fresh ?? pulse.needs[0]).title);
  } else if (pulse.count === 0 && before.count > 0) {
    if (settings.sounds.allClear) play("allClear");
  } else if (pulse.turnsEnded > before.turnsEnded) {
    if (settings.sounds.turnEnd) play("turnEnd");
    if (settings.notifyOnTurnCompleteWhileAway) notify("turn", "dorkos", "An agent has finished its turn.");
  }
}
