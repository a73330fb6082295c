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

/** This page, as it is now. */
export async function fetchPage() {
  let response = await fetch(location.href);
  // A sign-up turns login on before its answer brings the cookie.
  if (response.redirected) response = await answered.then(() => fetch(location.href));
  return { response, fresh: new DOMParser().parseFromString(await response.text(), "text/html") };
}
