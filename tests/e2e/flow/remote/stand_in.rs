//! Runs `tests/tools/github.mjs` or `linear.mjs`, and acts on it as other people.

use std::process::Child;

use super::*;
use crate::model::setting;

/// GitHub's copy of the project, from the project's folder.
pub const ORIGIN: &str = "../origin.git";

pub struct StandIn {
    kind: TrackerKind,
    child: Child,
    pub address: String,
}

impl StandIn {
    /// Starts it, and signs the world in as `ada`. GitHub gets the project as it is committed.
    pub fn serve(kind: TrackerKind, world: &mut World) -> Self {
        let (argument, path) = if kind == Github {
            let origin = world.path(ORIGIN);
            world.git(&["clone", "--bare", ".", ORIGIN]);
            world.git(&["remote", "add", "origin", origin.to_str().unwrap()]);
            (origin, "")
        } else {
            (setting("PUBLISHED").join("samples/flow/linear-schema.graphql"), "/graphql")
        };
        let (child, address) = crate::model::stand_in(world, kind.as_str(), &[argument]);
        let service = Self { kind, child, address };
        world.set_env("FLOW_TRACKER_URL", format!("{}{path}", service.address));
        world.set_env("FLOW_TRACKER_TOKEN", service.token("ada"));
        world.set_env("FLOW_WEBHOOK_SECRET", "for no agent");
        service
    }

    pub fn token(&self, account: &str) -> String {
        format!("{}_key-of-{account}", if self.kind == Github { "ghp" } else { "lin_api" })
    }

    fn send(&self, account: &str, method: &str, path: &str, body: Option<Value>) -> (u16, Value) {
        let scheme = if self.kind == Github { "Bearer " } else { "" };
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.address))
            .header("authorization", format!("{scheme}{}", self.token(account)))
            .header("content-type", "application/json")
            .body(body.map(|body| body.to_string()).unwrap_or_default());
        let agent = ureq::Agent::config_builder().http_status_as_error(false).build().new_agent();
        let mut response = agent.run(request.unwrap()).unwrap();
        let text = response.body_mut().read_to_string().unwrap();
        (response.status().as_u16(), serde_json::from_str(&text).unwrap())
    }

    /// Posts to a path in the repository on GitHub.
    #[track_caller]
    pub fn post(&self, account: &str, path: &str, body: Value) -> Value {
        let (status, answer) =
            self.send(account, "POST", &format!("/repos/acme/widgets{path}"), Some(body));
        assert!(status < 300, "{answer}");
        answer
    }

    /// Asks Linear.
    #[track_caller]
    pub fn graphql(&self, account: &str, query: &str) -> Value {
        let (_, answer) = self.send(account, "POST", "/graphql", Some(json!({"query": query})));
        assert!(answer["data"].is_object() && answer["errors"].is_null(), "{answer}");
        answer["data"].clone()
    }

    /// The id of a team in Linear, in quotes.
    pub fn team(&self, key: &str) -> String {
        let teams = self.graphql("ada", "{ teams { nodes { id key } } }");
        find(&teams["teams"]["nodes"], "key", key).unwrap()["id"].to_string()
    }

    pub fn open_issue(&self, account: &str, title: &str) {
        if self.kind == Github {
            self.post(account, "/issues", json!({"title": title}));
        } else {
            let input = format!("teamId: {}, title: {title:?}", self.team("ENG"));
            self.mutate(account, "issueCreate", &input);
        }
    }

    #[track_caller]
    pub fn mutate(&self, account: &str, name: &str, input: &str) {
        self.graphql(
            account,
            &format!("mutation {{ {name}(input: {{ {input} }}) {{ success }} }}"),
        );
    }

    pub fn comment(&self, account: &str, id: &str, text: &str) {
        if self.kind == Github {
            self.post(account, &format!("/issues/{id}/comments"), json!({"body": text}));
        } else {
            self.mutate(account, "commentCreate", &format!("issueId: {id:?}, body: {text:?}"));
        }
    }

    /// Whether the branch that work is merged into has this file.
    pub fn has_merged(&self, world: &World, file: &str) -> bool {
        let repository = if self.kind == Github { ORIGIN } else { "." };
        !world.git(&["-C", repository, "ls-tree", "main", file]).is_empty()
    }

    /// Takes the place of any earlier faults; see `tests/tools/stand-in.mjs`.
    pub fn fail(&self, faults: Value) {
        self.send("ada", "POST", "/_/faults", Some(faults));
    }

    /// The requests so far whose method, address or body hold `text`.
    pub fn requests_with(&self, text: &str) -> Vec<Value> {
        let mut log: Vec<Value> =
            serde_json::from_value(self.send("ada", "GET", "/_/log", None).1).unwrap();
        log.retain(|entry| entry["request"].as_str().unwrap().contains(text));
        log
    }
}

/// Fails the test if any request broke the vendor's schema, even one whose error the client swallowed.
impl Drop for StandIn {
    fn drop(&mut self) {
        let log = (!std::thread::panicking()).then(|| self.requests_with(""));
        let _ = self.child.kill();
        let _ = self.child.wait();
        let violations: Vec<_> =
            log.into_iter().flatten().filter(|entry| entry["violation"].is_string()).collect();
        assert!(violations.is_empty(), "{violations:#?}");
    }
}

#[test]
#[should_panic(expected = "must NOT have additional properties")]
fn a_request_outside_githubs_schema_fails_the_test() {
    let (_world, service) = connected(Github);
    let body = json!({"title": "Fine", "lables": []});
    service.send("ada", "POST", "/repos/acme/widgets/issues", Some(body));
}

#[test]
#[should_panic(expected = "Cannot query field")]
fn a_query_outside_linears_published_schema_fails_the_test() {
    let (_world, service) = connected(Linear);
    service.send("ada", "POST", "/graphql", Some(json!({"query": "{ viewer { login } }"})));
}
