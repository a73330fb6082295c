//! A connected app, served by `tests/tools/app.sh`.

use serde_json::{Value, json};

use super::{REPOSITORY, World};

pub fn tool(name: &str, annotations: Value) -> Value {
    json!({"name": name, "description": format!("Does {name}."), "inputSchema": {"type": "object"}, "annotations": annotations})
}

pub fn mail_tools() -> Vec<Value> {
    let harmless = json!({"destructiveHint": false});
    vec![
        tool("search", json!({"readOnlyHint": true})),
        tool("createDraft", json!({})),
        tool("send_email", harmless.clone()),
        tool("create_event", harmless.clone()),
        tool("update_event", harmless),
        tool("trash", json!({"destructiveHint": true, "title": "Delete message"})),
        tool("get_unlabelled", json!({})),
    ]
}

impl World {
    pub fn offer_tools(&self, tools: &[Value]) {
        self.write("../app/tools.json", json!(tools).to_string());
    }

    /// Its command, as a file has it.
    pub fn mail_server(&self) -> Value {
        self.offer_tools(&mail_tools());
        self.write("../app/app.sh", self.read(format!("{REPOSITORY}/tests/tools/app.sh")));
        json!({"command": "/bin/sh", "args": [self.root.join("app/app.sh"), self.root.join("app")]})
    }

    /// An account of the app `Mail`, with its actions reviewed.
    pub fn connect_mail(&self, label: &str) {
        let server = self.mail_server();
        let [script, folder] = [0, 1].map(|index| server["args"][index].as_str().unwrap());
        self.ok(&[
            "connection",
            "add",
            label,
            "--app",
            "Mail",
            "--yes",
            "--",
            "/bin/sh",
            script,
            folder,
        ]);
    }

    /// What the app has been sent.
    pub fn app_calls(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(self.root.join("app/calls")).unwrap_or_default();
        log.lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["params"].take())
            .collect()
    }

    /// Runs `dorkos connection` with these words.
    #[track_caller]
    pub fn connection(&self, words: &str) -> super::Ran {
        self.run(&["connection"].into_iter().chain(words.split(' ')).collect::<Vec<_>>())
    }
}
