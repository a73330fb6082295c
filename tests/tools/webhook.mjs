// Takes Relay's webhooks, if they are signed with the secret below. GET /_/sent lists their bodies.
import { createHmac } from "node:crypto";
import { check, serve } from "./stand-in.mjs";

const SECRET = "the outbound secret";
const [sent, nonces] = [[], new Set()];

function take({ headers, body }) {
  const { "x-timestamp": timestamp, "x-nonce": nonce, "x-signature": signature } = headers;
  check(signature === createHmac("sha256", SECRET).update(`${timestamp}.${body}`).digest("hex"), "the signature is wrong");
  check(Math.abs(Date.now() / 1000 - timestamp) <= 300, "the timestamp is stale");
  check(nonce && !nonces.has(nonce), "the nonce is not new");
  nonces.add(nonce);
  sent.push({ ...JSON.parse(body), team: headers["x-team"] });
  return { status: 200, body: {} };
}

serve(take, { sent: () => ({ status: 200, body: sent }) });
