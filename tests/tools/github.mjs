// A stand-in for GitHub's REST API, for the repository acme/widgets. See stand-in.mjs.
//
//   github.mjs BARE_REPOSITORY
//
// `ada` owns it, `bob` may push, and anyone else is a stranger. Its one check fails on a commit
// whose message is `broken`, and never ends on one whose message is `slow`.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { checkAnswer, operationOf } from "./github-schema.mjs";
import { Violation, accountOf, serve } from "./stand-in.mjs";

const TEAM = { ada: { permission: "admin", association: "OWNER" }, bob: { permission: "write", association: "COLLABORATOR" } };
const REPOSITORY_URL = "https://api.github.com/repos/acme/widgets";
const [issues, labels, milestones, runs] = [[], [], [], []];
let lastId = 1000;

class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}
function refuse(status, message) {
  throw new Refusal(status, message);
}
const found = (thing) => thing ?? refuse(404, "Not Found");

/** What git prints, or undefined if it fails. */
function git(...args) {
  const { status, stdout } = spawnSync("git", ["--git-dir", process.argv[2], ...args], { encoding: "utf8" });
  return status === 0 ? stdout.trim() : undefined;
}
const tip = (branch) => git("rev-parse", "--verify", `refs/heads/${branch}`);
const now = () => new Date().toISOString().replace(/\.\d+/, "");
const user = (login) => ({ login, type: "User" });
const authored = (login) => ({ id: ++lastId, user: user(login), author_association: TEAM[login]?.association ?? "NONE" });
const added = (list, thing) => list[list.push(thing) - 1];
const isOpen = (thing) => thing.state === "open";
const inState = (list, state = "open") => list.filter((thing) => state === "all" || thing.state === state);
const named = (list, name) => list.find((label) => label.name.toLowerCase() === name.toLowerCase());
const label = (name) => named(labels, name) ?? added(labels, { name });

const issueAt = ({ issue_number, pull_number }) => found(issues[(issue_number ?? pull_number) - 1]);
const issueWithId = (id) => found(issues.find((issue) => issue.id === id));
const changed = (parameters) => Object.assign(issueAt(parameters), { updated_at: now() });
const headOf = ({ pull }) => pull.mergedHead ?? tip(pull.head);

function open(login, { title, body = null, labels: names = [], milestone }, pull) {
  const [number, created_at] = [issues.length + 1, now()];
  const empty = { assignees: [], comments: [], blockers: [], state: "open", state_reason: null };
  return added(issues, { ...authored(login), ...empty, number, title, body, created_at, updated_at: created_at, labels: names.map(label), milestone: milestones[milestone - 1], pull });
}

function showMilestone(milestone) {
  const own = issues.filter((issue) => issue.milestone === milestone);
  return { ...milestone, open_issues: inState(own).length, closed_issues: inState(own, "closed").length };
}

function showIssue({ comments, blockers, parent, pull, milestone, assignees, ...plain }) {
  return {
    ...plain,
    repository_url: REPOSITORY_URL,
    comments: comments.length,
    assignees: assignees.map(user),
    milestone: milestone ? showMilestone(milestone) : null,
    issue_dependencies_summary: { blocked_by: inState(blockers).length, total_blocked_by: blockers.length },
    ...(parent && { parent_issue_url: `${REPOSITORY_URL}/issues/${parent.number}` }),
    ...(pull && { pull_request: { url: `${REPOSITORY_URL}/pulls/${plain.number}` } }),
  };
}

function showPull(issue) {
  const { number, title, body, state, pull } = issue;
  return { number, title, body, state, html_url: `https://github.com/acme/widgets/pull/${number}`, head: { ref: pull.head, sha: headOf(issue) }, base: { ref: pull.base } };
}
const showWholePull = (issue) => ({ ...showPull(issue), merged: Boolean(issue.pull.mergedHead) });
const showReview = ({ notes: _notes, ...review }) => review;

function runOn(head_sha) {
  const begun = runs.find((run) => run.head_sha === head_sha);
  if (begun) return begun;
  const outcomes = { slow: ["in_progress", null], broken: ["completed", "failure"] };
  const [status, conclusion] = outcomes[git("log", "-1", "--format=%s", head_sha)] ?? ["completed", "success"];
  return added(runs, { id: ++lastId, name: "build", head_sha, status, conclusion });
}

function merge(parameters, { sha }) {
  const issue = issueAt(parameters);
  const [base, head] = [tip(issue.pull.base), headOf(issue)];
  const tree = (isOpen(issue) && git("merge-tree", "--write-tree", base, head)) || refuse(405, "Pull Request is not mergeable");
  if (sha && sha !== head) refuse(409, "Head branch was modified. Review and try the merge again.");
  const commit = git("commit-tree", "-p", base, "-p", head, "-m", `Merge pull request #${issue.number}`, tree);
  git("update-ref", `refs/heads/${issue.pull.base}`, commit, base);
  [issue.state, issue.pull.mergedHead] = ["closed", head];
  return { sha: commit, merged: true, message: "Pull Request successfully merged" };
}

function review(parameters, { event, body = "", commit_id, comments = [] }, login) {
  const issue = issueAt(parameters);
  if (event !== "COMMENT" && issue.user.login === login) refuse(422, "Can not approve or request changes on your own pull request");
  const state = { APPROVE: "APPROVED", REQUEST_CHANGES: "CHANGES_REQUESTED", COMMENT: "COMMENTED" }[event];
  const notes = comments.map((note) => ({ ...authored(login), path: note.path, body: note.body, diff_hunk: "@@ -0,0 +1 @@" }));
  return showReview(added(issue.pull.reviews, { ...authored(login), state, body, commit_id: commit_id ?? headOf(issue), submitted_at: now(), notes }));
}

/** By operation id. Each takes the parameters, the body and the caller's login. */
const operations = {
  "users/get-authenticated": (_, __, login) => user(login),
  "repos/get": () => ({ default_branch: git("symbolic-ref", "--short", "HEAD"), allow_merge_commit: true }),
  "repos/get-collaborator-permission-level": ({ username }) => ({ permission: TEAM[username]?.permission ?? "read" }),
  "repos/get-combined-status-for-ref": () => ({ state: "pending", total_count: 0, statuses: [] }),

  "issues/list-for-repo": ({ state, direction }) => (direction === "asc" ? inState(issues, state) : inState(issues, state).toReversed()).map(showIssue),
  "issues/get": (at) => showIssue(issueAt(at)),
  "issues/create": (_, input, login) => showIssue(open(login, TEAM[login] ? input : { title: input.title, body: input.body })),
  "issues/update": (at, input) => showIssue(Object.assign(changed(at), input)),
  "issues/list-comments": (at) => issueAt(at).comments,
  "issues/create-comment": (at, { body }, login) => added(changed(at).comments, { ...authored(login), body, created_at: now() }),
  "issues/list-labels-for-repo": () => labels,
  "issues/create-label": (_, { name }) => (named(labels, name) ? refuse(422, "Validation Failed") : label(name)),
  "issues/add-labels": (at, input) => (changed(at).labels = [...new Set([...issueAt(at).labels, ...input.labels.map(label)])]),
  "issues/remove-label": (at) => {
    const gone = named(issueAt(at).labels, at.name) ?? refuse(404, "Label does not exist");
    return (changed(at).labels = issueAt(at).labels.filter((own) => own !== gone));
  },
  "issues/add-sub-issue": (at, { sub_issue_id }) => showIssue((issueWithId(sub_issue_id).parent = issueAt(at))),
  "issues/list-dependencies-blocked-by": (at) => issueAt(at).blockers.map(showIssue),
  "issues/add-blocked-by-dependency": (at, { issue_id }) => {
    const [{ blockers }, blocker] = [issueAt(at), issueWithId(issue_id)];
    return blockers.includes(blocker) ? refuse(422, "Validation Failed") : showIssue(added(blockers, blocker));
  },
  "issues/list-milestones": ({ state }) => inState(milestones, state).map(showMilestone),
  "issues/create-milestone": (_, { title }) => added(milestones, { number: milestones.length + 1, title, state: "open" }),
  "issues/update-milestone": ({ milestone_number }, input) => Object.assign(found(milestones[milestone_number - 1]), input),

  "pulls/list": ({ state, head }) => inState(issues, state).filter(({ pull }) => pull && (!head || head === `acme:${pull.head}`)).map(showPull),
  "pulls/get": (at) => showWholePull(issueAt(at)),
  "pulls/create": (_, { head, base, ...input }, login) => {
    const isTaken = inState(issues).some(({ pull }) => pull?.head === head);
    if (isTaken || !Number(git("rev-list", "--count", `${base}..${head}`))) refuse(422, "Validation Failed");
    return showWholePull(open(login, input, { head, base, reviews: [] }));
  },
  "pulls/update": (at, input) => showWholePull(Object.assign(changed(at), input)),
  "pulls/merge": merge,
  "pulls/create-review": review,
  "pulls/list-reviews": (at) => issueAt(at).pull.reviews.map(showReview),
  "pulls/list-comments-for-review": (at) => found(issueAt(at).pull.reviews.find(({ id }) => id === at.review_id)).notes,

  "checks/list-for-ref": ({ ref }) => {
    const run = runOn(ref);
    return { total_count: 1, check_runs: [{ ...run, output: { title: null, summary: run.conclusion === "failure" ? "It does not compile." : null, text: null } }] };
  },
  "actions/list-workflow-runs-for-repo": ({ head_sha }) => ({ total_count: 1, workflow_runs: [runOn(head_sha)] }),
  "actions/re-run-workflow-failed-jobs": ({ run_id }) => found(runs.find(({ id }) => id === run_id)) && {},
};

function paged(list, url, { page = 1, per_page = 30 }) {
  const size = Math.min(per_page, 100);
  const link = (number, relation) => {
    const address = new URL(url);
    address.searchParams.set("page", number);
    return `<${address}>; rel="${relation}"`;
  };
  const links = [page > 1 && link(page - 1, "prev"), page * size < list.length && link(page + 1, "next")].filter(Boolean);
  return { body: list.slice((page - 1) * size, page * size), headers: links.length ? { link: links.join(", ") } : {} };
}

function answer(request) {
  const { operation, parameters, input } = operationOf(request);
  if (!request.headers["user-agent"]) throw new Violation("GitHub wants a User-Agent");
  const login = accountOf(request.headers.authorization?.match(/^Bearer (.*)/)?.[1]) ?? refuse(401, "Bad credentials");
  if (parameters.repo && `${parameters.owner}/${parameters.repo}` !== "acme/widgets") refuse(404, "Not Found");
  if (!operations[operation.operationId]) throw new Violation(`the stand-in lacks ${operation.operationId}`);
  const result = operations[operation.operationId](parameters, input, login);
  const status = operation.responses[201] ? 201 : 200;
  const { body, headers } = request.method === "GET" && Array.isArray(result) ? paged(result, request.url, parameters) : { body: result };
  checkAnswer(operation, status, body);
  if (request.method !== "GET") return { status, body };
  // As on GitHub, the ETag covers the body and not the links.
  const etag = `W/"${createHash("sha256").update(JSON.stringify(body)).digest("hex")}"`;
  return request.headers["if-none-match"] === etag ? { status: 304, headers: { etag } } : { status, body, headers: { ...headers, etag } };
}

serve((request) => {
  try {
    return answer(request);
  } catch (error) {
    if (!(error instanceof Refusal)) throw error;
    return { status: error.status, body: { message: error.message } };
  }
});
