// A stand-in for Linear's GraphQL API, with the teams ENG and OPS. See stand-in.mjs.
//
//   linear.mjs SCHEMA_FILE
//
// `ada` and `bob` are members, and `eve` is a guest.
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { Violation, accountOf, load, serve } from "./stand-in.mjs";

const { buildSchema, execute, parse, validate } = load("graphql");
const schema = buildSchema(readFileSync(process.argv[2], "utf8"), { assumeValid: true });
const MOST_POINTS = 10_000;

class Refusal extends Error {
  extensions = { type: "invalid input", code: "INPUT_ERROR", userError: true };
}
function refuse(message) {
  throw new Refusal(message);
}

let lastTime = 0;
const now = () => new Date((lastTime = Math.max(Date.now(), lastTime + 1))).toISOString();
const entity = (fields) => ({ id: randomUUID(), createdAt: now(), updatedAt: now(), ...fields });
const added = (list, fields) => list[list.push(entity(fields)) - 1];
const find = (list, kind, id) => list.find((one) => one.id === id || one.identifier === id) ?? refuse(`Entity not found: ${kind}`);

const COMPARATORS = {
  eq: (value, wanted) => value === wanted,
  eqIgnoreCase: (value, wanted) => value.toLowerCase() === wanted.toLowerCase(),
  nin: (value, unwanted) => !unwanted.includes(value),
};
const fits = (value, filter) => Object.entries(filter).every(([key, wanted]) => (COMPARATORS[key] ? COMPARATORS[key](value, wanted) : fits(value[key], wanted)));

/** A connection's resolver. Linear gives the newest first. */
const connection = (all) => ({ filter = {}, first = 50, after }) => {
  if (first > 250) throw new Violation("a page holds at most 250");
  const fitting = all().filter((one) => !one.archivedAt && fits(one, filter)).toReversed();
  const rest = fitting.slice(fitting.findIndex(({ id }) => id === after) + 1);
  const nodes = rest.slice(0, first);
  return { nodes, pageInfo: { hasNextPage: rest.length > first, endCursor: nodes.at(-1)?.id } };
};

const users = ["ada", "bob", "eve"].map((name) =>
  entity({ displayName: name, email: `${name}@example.com`, url: `https://linear.app/acme/profiles/${name}`, guest: name === "eve", app: false }),
);
const STATES = { Triage: "triage", Backlog: "backlog", Todo: "unstarted", "In Progress": "started", "In Review": "started", Done: "completed", Canceled: "canceled", Duplicate: "duplicate" };
const teams = ["ENG", "OPS"].map((key) => {
  const workflow = Object.entries(STATES).map(([name, type], position) => entity({ name, type, position }));
  return entity({ key, workflow, states: connection(() => workflow) });
});
const [issues, labels, comments, relations, projects] = [[], [], [], [], []];

function edit(issue, { stateId, assigneeId, parentId, projectId, labelIds, addedLabelIds = [], removedLabelIds = [], ...plain }) {
  const labelled = (id) => find(labels, "IssueLabel", id);
  if (removedLabelIds.some((id) => !issue.ownLabels.includes(labelled(id)))) refuse("Label not on issue");
  const kept = labelIds?.map(labelled) ?? issue.ownLabels.filter(({ id }) => !removedLabelIds.includes(id));
  const ownLabels = [...new Set([...kept, ...addedLabelIds.map(labelled)])];
  const groups = ownLabels.map(({ parent }) => parent).filter(Boolean);
  if (new Set(groups).size < groups.length) refuse("labelIds not exclusive child labels");
  if (ownLabels.some(({ isGroup }) => isGroup)) refuse("labelIds contain parent labels");
  if (ownLabels.some(({ team }) => team && team !== issue.team)) refuse("LabelIds for incorrect team");
  const links = [
    ["state", stateId, issue.team.workflow],
    ["assignee", assigneeId, users],
    ["parent", parentId, issues],
    ["project", projectId, projects],
  ].filter(([, id]) => id !== undefined);
  return Object.assign(issue, plain, { ownLabels, updatedAt: now() }, Object.fromEntries(links.map(([key, id, list]) => [key, id && find(list, key, id)])));
}

const root = {
  viewer: (_, viewer) => viewer,
  users: connection(() => users),
  teams: connection(() => teams),
  projects: connection(() => projects),
  issues: connection(() => issues),
  issueLabels: connection(() => labels),
  issue: ({ id }) => find(issues, "Issue", id),

  issueCreate({ input: { teamId, ...input } }, creator) {
    const team = find(teams, "Team", teamId);
    const issue = entity({
      team,
      creator,
      identifier: `${team.key}-${issues.filter((other) => other.team === team).length + 1}`,
      state: team.workflow[0],
      priority: 0,
      ownLabels: [],
      labels: connection(() => issue.ownLabels),
      comments: connection(() => comments.filter((comment) => comment.issue === issue)),
      inverseRelations: connection(() => relations.filter(({ relatedIssue }) => relatedIssue === issue)),
    });
    issues.push(edit(issue, input));
    return { success: true, issue };
  },
  issueUpdate: ({ id, input }) => ({ success: true, issue: edit(root.issue({ id }), input) }),
  issueDelete: ({ id }) => ({ success: true, entity: Object.assign(root.issue({ id }), { trashed: true, archivedAt: now() }) }),
  issueLabelCreate({ input: { name, teamId, parentId, isGroup = false } }) {
    const [team, parent] = [teamId ? find(teams, "Team", teamId) : null, parentId && find(labels, "IssueLabel", parentId)];
    // A group does not make a name its own.
    if (labels.some((label) => label.name.toLowerCase() === name.toLowerCase() && (!label.team || label.team === team))) refuse("Duplicate label name");
    if (parent && parent.team !== team) refuse("A label must be in the same team as its group");
    return { success: true, issueLabel: added(labels, { name, team, parent, isGroup }) };
  },
  issueRelationCreate: ({ input: { type, issueId, relatedIssueId } }) => ({
    success: true,
    issueRelation: added(relations, { type, issue: root.issue({ id: issueId }), relatedIssue: root.issue({ id: relatedIssueId }) }),
  }),
  commentCreate: ({ input: { issueId, body } }, user) => ({ success: true, comment: added(comments, { issue: root.issue({ id: issueId }), body, user }) }),
  projectCreate: ({ input: { name } }) => ({ success: true, project: added(projects, { name, status: { type: "planned" } }) }),
};

/** A property costs 0.1 and an object 1, and a connection multiplies what is in it by the size of its page. */
function points({ name, arguments: given = [], selectionSet }) {
  if (!selectionSet) return 0.1;
  const inner = selectionSet.selections.map(points).reduce((sum, more) => sum + more);
  const isConnection = selectionSet.selections.some((field) => field.name.value === "nodes");
  const size = given.find((argument) => argument.name.value === "first")?.value.value ?? 50;
  return isConnection ? size * inner : inner + (name ? 1 : 0);
}

serve(async ({ method, url, headers, body }) => {
  if (method !== "POST" || url.pathname !== "/graphql" || headers["content-type"] !== "application/json") throw new Violation("Linear takes JSON posted to /graphql");
  const { query, variables } = JSON.parse(body);
  const document = parse(query);
  const [mistake] = validate(schema, document);
  if (mistake) throw new Violation(mistake.message);
  const cost = points(document.definitions[0]);
  if (cost > MOST_POINTS) throw new Violation(`the query costs ${cost} points`);

  const viewer = /^(lin_api_|Bearer lin_oauth_)/.test(headers.authorization) && users.find((user) => user.displayName === accountOf(headers.authorization));
  if (!viewer) return { status: 401, body: { errors: [{ message: "Authentication required, not authenticated", extensions: { code: "AUTHENTICATION_ERROR" } }] } };
  const result = await execute({ schema, document, rootValue: root, contextValue: viewer, variableValues: variables });
  const fault = result.errors?.find((error) => !(error.originalError instanceof Refusal));
  if (fault) throw new Violation(fault.message);
  return { status: 200, body: result };
});
