// Holds requests, and the stand-in's own answers, to GitHub's OpenAPI description.
import { Violation, load } from "./stand-in.mjs";

const description = load("@octokit/openapi/generated/api.github.com.json");
const checker = (options) => load("ajv-formats")(new (load("ajv"))({ strict: false, logger: false, ...options }));
const [forJson, forText] = [checker(), checker({ coerceTypes: true })];

const resolved = (node) => (node?.$ref ? resolved(node.$ref.split("/").slice(1).reduce((at, key) => at[key], description)) : node);
const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));

/** As JSON Schema. GitHub ignores a key that it does not know, which would hide a misspelt one, so objects are closed. */
function strict(node) {
  const { nullable, ...schema } = resolved(node);
  for (const key of ["oneOf", "anyOf", "allOf"]) schema[key] &&= schema[key].map(strict);
  schema.items &&= strict(schema.items);
  if (schema.properties) Object.assign(schema, { properties: mapValues(schema.properties, strict), additionalProperties: false });
  return nullable ? { anyOf: [{ type: "null" }, schema] } : schema;
}

const compiled = new Map();
function check(ajv, what, schema, value) {
  if (!compiled.has(what)) compiled.set(what, ajv.compile(strict(schema)));
  const validate = compiled.get(what);
  if (!validate(value)) throw new Violation(`${what}: ${JSON.stringify(validate.errors)}`);
}

const templates = Object.keys(description.paths)
  .map((path) => ({ path, pattern: new RegExp(`^${path.replace(/\{([^}]+)\}/g, (_, name) => `(?<${name.replaceAll("-", "_")}>[^/]+)`)}$`) }))
  .toSorted((a, b) => a.path.split("{").length - b.path.split("{").length);

/** The operation that a request calls, with its parameters and body. */
export function operationOf({ method, url, body }) {
  const found = templates.find(({ path, pattern }) => pattern.test(url.pathname) && description.paths[path][method.toLowerCase()]);
  if (!found) throw new Violation("GitHub has no such operation");
  const operation = description.paths[found.path][method.toLowerCase()];
  const given = { path: mapValues(url.pathname.match(found.pattern).groups ?? {}, decodeURIComponent), query: Object.fromEntries(url.searchParams) };
  for (const [place, values] of Object.entries(given)) {
    const declared = (operation.parameters ?? []).map(resolved).filter((parameter) => parameter.in === place);
    const properties = Object.fromEntries(declared.map(({ name, schema }) => [name, schema]));
    const required = declared.filter((parameter) => parameter.required).map(({ name }) => name);
    check(forText, `${place} of ${operation.operationId}`, { type: "object", properties, required }, values);
  }
  const [expected, input] = [resolved(operation.requestBody), body ? JSON.parse(body) : undefined];
  if (body && !expected) throw new Violation(`${operation.operationId} takes no body`);
  if (body || expected?.required) check(forJson, `body of ${operation.operationId}`, expected.content["application/json"].schema, input);
  return { operation, parameters: { ...given.path, ...given.query }, input };
}

function undeclared(node, value) {
  if (value === null || typeof value !== "object") return [];
  const schema = resolved(node);
  if (schema.allOf) return schema.allOf.map((part) => undeclared(part, value)).reduce((some, others) => some.filter((key) => others.includes(key)));
  const choices = schema.oneOf ?? schema.anyOf;
  if (choices) return choices.map((choice) => undeclared(choice, value)).toSorted((a, b) => a.length - b.length)[0];
  if (Array.isArray(value)) return schema.items ? value.flatMap((item) => undeclared(schema.items, item)) : ["[]"];
  return Object.entries(value).flatMap(([key, inner]) => (schema.properties?.[key] ? undeclared(schema.properties[key], inner) : [key]));
}

/** An answer may leave fields out, but must not make any up, or a client could rely on one that GitHub lacks. */
export function checkAnswer(operation, status, body) {
  const response = resolved(operation.responses[status]);
  if (!response) throw new Violation(`${operation.operationId} never answers ${status}`);
  const madeUp = undeclared(response.content["application/json"].schema, body);
  if (madeUp.length) throw new Violation(`the answer to ${operation.operationId} has no ${madeUp}`);
}
