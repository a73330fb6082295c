// A remote MCP server behind OAuth, built on the MCP SDK's own authorization router: oauth-app.mjs
// It prints its port, signs in whoever comes, and lets each refresh token work once.
//
//   GET  /_/log      the grants, calls and revocations so far
//   POST /_/expire   ends every access token
//   POST /_/outage   switches between taking revocations and answering them with 503
import { randomUUID } from "node:crypto";

import { load } from "./stand-in.mjs";

const sdk = (path) => load(`@modelcontextprotocol/sdk/server/${path}.js`);
const { InvalidGrantError, InvalidTokenError } = sdk("auth/errors");
const [clients, codes, accessTokens, refreshTokens, log] = [new Map(), new Map(), new Set(), new Set(), []];
let isDown = false;

function issue(grant, resource) {
  if (!resource?.href.endsWith("/mcp")) throw new InvalidGrantError("the resource is not named");
  const [access_token, refresh_token] = [randomUUID(), randomUUID()];
  accessTokens.add(access_token);
  refreshTokens.add(refresh_token);
  log.push(grant);
  return { access_token, refresh_token, token_type: "Bearer", expires_in: 3600 };
}

const provider = {
  clientsStore: { getClient: (id) => clients.get(id), registerClient: (client) => clients.set(client.client_id, client) && client },
  async authorize(_client, { redirectUri, state, codeChallenge }, response) {
    const code = randomUUID();
    codes.set(code, codeChallenge);
    response.redirect(`${redirectUri}?${new URLSearchParams({ code, state })}`);
  },
  challengeForAuthorizationCode: async (_client, code) => codes.get(code),
  exchangeAuthorizationCode: async (_client, _code, _verifier, _redirect, resource) => issue("signed in", resource),
  async exchangeRefreshToken(_client, token, _scopes, resource) {
    if (!refreshTokens.delete(token)) throw new InvalidGrantError("that token has been used");
    return issue("refreshed", resource);
  },
  async verifyAccessToken(token) {
    if (!accessTokens.has(token)) throw new InvalidTokenError("that token has ended");
    return { token, clientId: "any", scopes: [], expiresAt: Date.now() / 1000 + 3600 };
  },
  revokeToken: async (_client, { token }) => refreshTokens.delete(token) && log.push("revoked"),
};

const express = load("express");
const app = express();
const listener = app.listen(0, "127.0.0.1", () => {
  const issuerUrl = new URL(`http://127.0.0.1:${listener.address().port}`);
  const resourceServerUrl = new URL("/mcp", issuerUrl);
  const { mcpAuthRouter, getOAuthProtectedResourceMetadataUrl } = sdk("auth/router");
  app.get("/_/log", (_request, response) => response.json(log));
  app.post("/_/expire", (_request, response) => response.json(accessTokens.clear() ?? true));
  app.post("/_/outage", (_request, response) => response.json((isDown = !isDown)));
  app.post("/revoke", (_request, response, next) => (isDown ? response.sendStatus(503) : next()));
  app.use(mcpAuthRouter({ provider, issuerUrl, resourceServerUrl }));
  const bearer = sdk("auth/middleware/bearerAuth").requireBearerAuth({ verifier: provider, resourceMetadataUrl: getOAuthProtectedResourceMetadataUrl(resourceServerUrl) });
  app.post("/mcp", bearer, express.json(), async (request, response) => {
    const server = new (sdk("mcp").McpServer)({ name: "notes", version: "1" });
    const answer = (name) => async () => log.push(name) && { content: [{ type: "text", text: "Buy milk." }] };
    server.registerTool("read_notes", { title: "Read notes", description: "Reads the notes.", annotations: { readOnlyHint: true } }, answer("read"));
    server.registerTool("delete_note", { title: "Delete note", description: "Deletes a note." }, answer("deleted"));
    const transport = new (sdk("streamableHttp").StreamableHTTPServerTransport)({ sessionIdGenerator: undefined });
    await server.connect(transport);
    await transport.handleRequest(request, response, request.body);
  });
  app.all("/mcp", (_request, response) => response.sendStatus(405));
  console.log(issuerUrl.port);
});
