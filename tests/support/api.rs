//! A caller of the console, with the headers that say who it is.

use serde_json::Value;

use super::Daemon;

#[derive(Clone)]
pub struct Api {
    pub url: String,
    headers: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: ureq::http::HeaderMap,
    pub text: String,
}

impl Answer {
    #[track_caller]
    pub fn is(self, status: u16) -> Self {
        assert_eq!(self.status, status, "{}", self.text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

impl Api {
    /// Such as `curl`, which says nothing of itself.
    pub fn script(daemon: &Daemon) -> Self {
        Self { url: daemon.url(), headers: Vec::new() }
    }

    /// One of the console's own pages.
    pub fn browser(daemon: &Daemon) -> Self {
        Self::script(daemon).with("origin", &daemon.url())
    }

    pub fn with(&self, name: &str, value: &str) -> Self {
        let others = self.headers.iter().filter(|(old, _)| old != name).cloned();
        Self {
            url: self.url.clone(),
            headers: others.chain([(name.into(), value.into())]).collect(),
        }
    }

    /// `line` is a method and a path. Of a stream, only the head is read.
    pub fn send(&self, line: &str, body: &[u8]) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let request =
            ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.url));
        let request =
            self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let agent: ureq::Agent = dorkos::web::client().max_redirects(0).proxy(None).build().into();
        let answered = if body.is_empty() {
            agent.run(request.body(()).unwrap())
        } else {
            agent.run(request.body(body).unwrap())
        };
        let (head, mut body) = answered.unwrap().into_parts();
        let bytes = if body.mime_type() == Some("text/event-stream") {
            Vec::new()
        } else {
            body.read_to_vec().unwrap()
        };
        Answer {
            status: head.status.as_u16(),
            headers: head.headers,
            text: String::from_utf8_lossy(&bytes).into(),
        }
    }

    pub fn call(&self, line: &str, body: Value) -> Answer {
        self.send(line, body.to_string().as_bytes())
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.send(&format!("GET {path}"), b"").is(200).json()
    }

    /// With the cookie that signing up, or in, gives.
    #[track_caller]
    pub fn signed(&self, up_or_in: &str) -> Self {
        let answer = self.call(&format!("POST /api/auth/sign-{up_or_in}"), owner()).is(200);
        self.with(
            "cookie",
            answer.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap(),
        )
    }
}

pub fn owner() -> Value {
    serde_json::json!({"email": "owner@example.com", "password": "a long password"})
}
