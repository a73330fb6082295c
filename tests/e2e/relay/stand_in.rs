//! Runs `tests/tools/telegram.mjs`, `slack.mjs` or `webhook.mjs`, and acts on it as other people.

use std::process::Child;

use super::*;

pub struct Service {
    pub kind: AdapterType,
    pub address: String,
    child: Child,
}

impl Service {
    pub fn serve(kind: AdapterType, world: &mut World) -> Self {
        let (child, address) = crate::model::stand_in(world, kind.as_str(), &[]);
        world.set_env(&format!("DORKOS_{}_API_URL", kind.as_str().to_uppercase()), &address);
        Self { kind, address, child }
    }

    /// With an adapter on which user 1 may answer and user 2 may talk, and a binding to `tester`.
    pub fn connect(kind: AdapterType, world: &mut World, binding: &[&str]) -> Self {
        let service = Self::serve(kind, world);
        let secrets =
            if kind == Telegram { "99:key-of-bot\n" } else { "xoxb-of-bot\nxapp-of-bot\n" };
        let add = [
            "relay",
            "add",
            kind.as_str(),
            "--approver",
            &service.user(1),
            "--allow",
            &service.user(2),
        ];
        feed(&mut world.dorkos(&add), secrets).exits(0);
        world.ok(&[&["relay", "bind", kind.as_str(), "tester"], binding].concat());
        service
    }

    pub fn user(&self, number: u32) -> String {
        format!("{}{number}", if self.kind == Slack { "U" } else { "" })
    }

    pub fn control(&self, name: &str, input: Value) -> Value {
        let mut answer =
            ureq::post(format!("{}/_/{name}", self.address)).send(input.to_string()).unwrap();
        serde_json::from_str(&answer.body_mut().read_to_string().unwrap()).unwrap()
    }

    pub fn say(&self, user: u32, text: &str) {
        self.control("say", json!({"user": self.user(user), "text": text}));
    }

    pub fn reply(&self, user: u32, to: &Value, text: &str) {
        self.control(
            "say",
            json!({"user": self.user(user), "chat": to["chat"], "text": text, "replyTo": to["id"]}),
        );
    }

    #[track_caller]
    pub fn press(&self, user: u32, message: &Value, label: &str) {
        let value =
            message["buttons"][label].as_str().unwrap_or_else(|| panic!("no {label} in {message}"));
        self.control(
            "press",
            json!({"user": self.user(user), "chat": message["chat"], "value": value}),
        );
    }

    pub fn sent(&self) -> Vec<Value> {
        self.control("sent", json!({})).as_array().unwrap().clone()
    }

    /// Waits for a message that holds this text.
    #[track_caller]
    pub fn shows(&self, text: &str) -> Value {
        wait_for(&format!("{} shows `{text}`", self.kind), 60, || {
            self.sent().into_iter().find(|message| message["text"].as_str().unwrap().contains(text))
        })
    }

    pub fn requests_with(&self, text: &str) -> Vec<Value> {
        let log = self.control("log", json!({}));
        log.as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["request"].as_str().unwrap().contains(text))
            .cloned()
            .collect()
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        let violations: Vec<_> = self
            .requests_with("")
            .into_iter()
            .filter(|entry| entry["violation"].is_string())
            .collect();
        let _ = self.child.kill();
        let _ = self.child.wait();
        assert!(std::thread::panicking() || violations.is_empty(), "{violations:#?}");
    }
}
