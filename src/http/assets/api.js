// Calls the daemon.

export class Refused extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export class Unreached extends Error {}

/** @type {Promise<unknown>} Settles once the latest call is answered. */
let answered = Promise.resolve();

/**
 * @param {string} line A method and a path.
 * @param {Record<string, unknown> | File} body
 * @returns {Promise<Record<string, string>>}
 */
export async function call(line, body) {
  const [method, path] = line.split(" ");
  const isFile = body instanceof File;
  const headers = { "content-type": isFile ? body.type || "application/octet-stream" : "application/json" };
  const sent = fetch(path, { method, headers, body: isFile ? body : JSON.stringify(body) });
  answered = sent.catch(() => {});
  const response = await sent.catch(() => {
    throw new Unreached("the daemon does not answer");
  });
  const answer = await response.json().catch(() => ({ error: `the answer was HTTP ${response.status}` }));
  if (!response.ok) throw new Refused(answer.error, response.status);
  return answer;
}

/** Whether the browser is on its way to another page, which a reload would call off. */
export let isLeaving = false;
addEventListener("pageshow", () => (isLeaving = false));

/** @param {string} address */
export function leaveFor(address) {
  isLeaving = true;
  location.assign(address);
}

/** This page, as it is now. `isGone` if the person is signed out, or what it showed is no more. */
export async function fetchPage() {
  /** @param {Response} response */
  const isGone = (response) => response.redirected || response.status === 403 || response.status === 404;
  let response = await fetch(location.href);
  // That may be the work of our own call, whose answer brings a cookie or says where to go.
  if (isGone(response)) response = await answered.then(() => fetch(location.href));
  return { response, isGone: isGone(response), fresh: new DOMParser().parseFromString(await response.text(), "text/html") };
}
