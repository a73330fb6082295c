// What the stand-ins share. Each prints its port on the first line of stdout, loads its
// npm packages from the folder NODE_PACKAGES, and takes any token that ends in `-of-ACCOUNT`.
//
//   GET  /_/log      every request so far, with its status and any `violation` of the vendor's schema
//   POST /_/faults   replaces the faults: [{when, times, status, headers, body, isCarriedOut, hangs}]
//
// A fault answers the next `times` requests whose method, address or body contain `when`.
// Status 0 drops the connection, and one that `hangs` never answers.
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";

export const load = createRequire(`${process.env.NODE_PACKAGES}/`);

/** A request that the vendor's schema does not allow. */
export class Violation extends Error {}

export function check(holds, rule) {
  if (!holds) throw new Violation(rule);
}

export const accountOf = (token) => token?.match(/-of-([\w-]+)$/)?.[1];

/** `answer` takes {method, url, headers, body} and gives {status, headers, body}. Each of `controls` is served at /_/NAME. */
export function serve(answer, controls = {}) {
  const log = [];
  let faults = [];

  async function reply(request) {
    const { method, url, body } = request;
    if (url.pathname === "/_/log") return { status: 200, body: log };
    if (url.pathname === "/_/faults") {
      faults = JSON.parse(body);
      return { status: 200, body: faults };
    }
    const control = url.pathname.startsWith("/_/") && controls[url.pathname.slice(3)];
    if (control) return control(JSON.parse(body || "{}"));
    const entry = { request: `${method} ${url.pathname}${url.search} ${body}`, at: Date.now() };
    log.push(entry);
    const fault = faults.find(({ when = "", times }) => times > 0 && entry.request.includes(when));
    if (fault) fault.times -= 1;
    if (fault?.hangs) await new Promise(() => {});
    let given;
    try {
      if (!fault || fault.isCarriedOut) given = await answer(request);
    } catch (error) {
      entry.violation = error instanceof Violation ? error.message : error.stack;
      given = { status: 400, body: { message: entry.violation } };
    }
    entry.status = (fault ?? given).status;
    return fault ?? given;
  }

  const server = createServer(async (request, response) => {
    const url = new URL(request.url, `http://${request.headers.host}`);
    const { status, headers, body } = await reply({ method: request.method, url, headers: request.headers, body: await text(request) });
    if (status === 0) return request.socket.destroy();
    response.writeHead(status, { "content-type": "application/json", ...headers });
    response.end(typeof body === "string" ? body : JSON.stringify(body));
  });
  return server.listen(0, "127.0.0.1", () => console.log(server.address().port));
}
