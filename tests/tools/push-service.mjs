// A push service and the browser behind it, on loopback. It prints a subscription, and then a line
// for each push that is signed as RFC 8292 says, decrypted by RFC 8291's reference library.

import assert from "node:assert/strict";
import crypto from "node:crypto";
import http from "node:http";
import { createRequire } from "node:module";
import { buffer } from "node:stream/consumers";

const ece = createRequire(`${process.env.NODE_PACKAGES}/`)("http_ece");
const [applicationServerKey] = process.argv.slice(2);
const [privateKey, authSecret] = [crypto.createECDH("prime256v1"), crypto.randomBytes(16)];
privateKey.generateKeys();

function checkSender(authorization, audience) {
  const [, signed, signature, key] = authorization.match(/^vapid t=([\w-]+\.[\w-]+)\.([\w-]+), k=([\w-]+)$/);
  assert.equal(key, applicationServerKey);
  const point = Buffer.from(key, "base64url");
  const [x, y] = [point.subarray(1, 33), point.subarray(33)].map((half) => half.toString("base64url"));
  const verifier = { key: { kty: "EC", crv: "P-256", x, y }, format: "jwk", dsaEncoding: "ieee-p1363" };
  assert(crypto.verify("sha256", Buffer.from(signed), verifier, Buffer.from(signature, "base64url")));
  const [{ alg }, { aud, exp, sub }] = signed.split(".").map((part) => JSON.parse(Buffer.from(part, "base64url")));
  assert.deepEqual([alg, aud], ["ES256", audience]);
  assert(exp > Date.now() / 1000 && exp < Date.now() / 1000 + 86_400 && sub.startsWith("mailto:"));
}

const server = http.createServer(async (request, response) => {
  const { authorization, ttl, topic, urgency, host } = request.headers;
  checkSender(authorization, `http://${host}`);
  assert(Number(ttl) > 0 && request.headers["content-encoding"] === "aes128gcm");
  const message = JSON.parse(ece.decrypt(await buffer(request), { version: "aes128gcm", privateKey, authSecret }));
  console.log(JSON.stringify({ ...message, topic, urgency }));
  response.writeHead(201).end();
});

server.listen(0, "127.0.0.1", () => {
  const keys = { p256dh: privateKey.getPublicKey("base64url"), auth: authSecret.toString("base64url") };
  console.log(JSON.stringify({ endpoint: `http://127.0.0.1:${server.address().port}/push/1`, keys }));
});
