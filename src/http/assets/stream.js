// The daemon's stream of events, shared out among tabs. A browser opens six connections to one
// host, and a stream keeps one for good: so one tab leads, a few more stream, and the rest poll.

const PLACES = ["first", "second", "third"];
const POLL = 1000;

/** The one tab that keeps listening while hidden, and makes the sounds. */
export let isLeader = !navigator.locks;

const wakes = new EventTarget();
const isWanted = () => isLeader || !document.hidden;

/** @returns {Promise<(() => void) | null>} How to give the place up again, if there is one. */
async function takePlace() {
  if (isLeader) return () => {};
  for (const place of PLACES) {
    /** @type {(() => void) | null} */
    const leave = await new Promise((resolve) => {
      navigator.locks.request(`${place} stream`, { ifAvailable: true }, (lock) => (lock ? new Promise((done) => resolve(() => done(null))) : resolve(null)));
    });
    if (leave) return leave;
  }
  return null;
}

/**
 * @typedef {object} Listener
 * @property {() => string} url Asked each time, since a stream must go on where the last one ended.
 * @property {Record<string, (data: any) => void>} on
 * @property {() => void} onLoss
 */

/**
 * @param {Listener} listener
 * @param {boolean} isBrief
 * @returns {Promise<boolean>} Whether the daemon was lost.
 */
async function listenOnce({ url, on }, isBrief) {
  const [stream, ended] = [new EventSource(url()), new AbortController()];
  const isLost = await new Promise((resolve) => {
    Object.entries(on).forEach(([name, hear]) => stream.addEventListener(name, (event) => hear(JSON.parse(event.data))));
    stream.addEventListener("error", () => resolve(true));
    if (isBrief) stream.addEventListener("pulse", () => setTimeout(resolve, 50, false));
    wakes.addEventListener("wake", () => isWanted() || resolve(false), { signal: ended.signal });
  });
  stream.close();
  ended.abort();
  return isLost;
}

/** @param {Listener} listener */
export async function listen(listener) {
  const wake = () => wakes.dispatchEvent(new Event("wake"));
  document.addEventListener("visibilitychange", wake);
  navigator.locks?.request("leader", () => {
    isLeader = true;
    wake();
    return new Promise(() => {});
  });
  for (;;) {
    while (!isWanted()) await new Promise((resolve) => wakes.addEventListener("wake", resolve, { once: true }));
    const leave = await takePlace();
    const isLost = await listenOnce(listener, !leave);
    leave?.();
    if (isLost || !leave) await new Promise((resolve) => setTimeout(resolve, POLL));
    if (isLost) listener.onLoss();
  }
}
