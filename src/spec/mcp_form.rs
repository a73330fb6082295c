//! MCP servers. A reference to a variable is respelt for each harness, and never expanded.

use serde_json::{Map, Value, json};

use crate::spec::mcp::{Server, Transport};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum McpForm {
    Claude,
    /// `command`, `args`, `env`, or `url`, `headers`. `http` is its `type` for a remote server,
    /// if it wants types.
    Common {
        variables: Variables,
        http: Option<&'static str>,
    },
    OpenCode,
    Codex,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Variables {
    /// `${NAME}` and `${NAME:-default}`
    WithDefaults,
    /// `${NAME}`
    Braces,
    /// `${env:NAME}`
    EnvPrefix,
    /// `{env:NAME}`
    BareEnvPrefix,
    None,
}

/// An editor's own variables, which mean nothing to any other harness.
const EDITOR_VARIABLES: [&str; 3] = ["workspaceFolder", "workspaceFolderBasename", "userHome"];

impl Variables {
    fn respell(self, text: &str) -> Result<String, String> {
        let mut pieces = text.split("${");
        let mut respelt = self.literal(pieces.next().unwrap_or_default())?;
        for piece in pieces {
            let (reference, rest) = piece.split_once('}').ok_or("a `${` in it is never closed")?;
            let reference = reference.strip_prefix("env:").unwrap_or(reference);
            let name = reference.split(":-").next().unwrap_or_default();
            respelt += &match self {
                _ if EDITOR_VARIABLES.contains(&name)
                    || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') =>
                {
                    return Err(format!("`${{{name}}}` is not an environment variable"));
                }
                Self::None => {
                    return Err(format!("it cannot refer to a variable such as ${{{name}}}"));
                }
                Self::WithDefaults => format!("${{{reference}}}"),
                _ if name != reference => {
                    return Err(format!("it cannot give the variable ${{{name}}} a default"));
                }
                Self::Braces => format!("${{{name}}}"),
                Self::EnvPrefix => format!("${{env:{name}}}"),
                Self::BareEnvPrefix => format!("{{env:{name}}}"),
            };
            respelt += &self.literal(rest)?;
        }
        Ok(respelt)
    }

    fn literal(self, text: &str) -> Result<String, String> {
        let would_expand =
            self == Self::BareEnvPrefix && (text.contains("{env:") || text.contains("{file:"));
        if would_expand {
            Err("it would expand the `{env:` or `{file:` in it".into())
        } else {
            Ok(text.to_owned())
        }
    }
}

/// The variable's name, if `text` is one reference and nothing else.
fn sole_reference(text: &str) -> Option<&str> {
    text.strip_prefix("${")?.strip_suffix('}').filter(|name| !name.contains(['}', '$']))
}

fn without_empties(mut entry: Value) -> Value {
    let is_empty = |value: &Value| {
        value.is_null()
            || value.as_array().is_some_and(Vec::is_empty)
            || value.as_object().is_some_and(Map::is_empty)
    };
    entry.as_object_mut().into_iter().for_each(|keys| keys.retain(|_, value| !is_empty(value)));
    entry
}

impl McpForm {
    fn variables(self) -> Variables {
        match self {
            Self::Claude => Variables::WithDefaults,
            Self::Common { variables, .. } => variables,
            Self::OpenCode => Variables::BareEnvPrefix,
            Self::Codex => Variables::Braces,
        }
    }

    /// The server's entry, or why the harness cannot have it.
    pub fn render(self, server: &Server) -> Result<Value, String> {
        let mut server = server.clone();
        for text in server.texts_mut() {
            *text = self.variables().respell(text)?;
        }
        let is_sse = server.transport == Some(Transport::Sse);
        let common = |local: Option<&str>, http: Option<&str>| {
            let transport = if server.url.is_none() {
                local
            } else {
                http.map(|http| if is_sse { "sse" } else { http })
            };
            let Server { command, args, env, url, headers, .. } = &server;
            without_empties(
                json!({ "type": transport, "command": command, "args": args, "env": env, "url": url, "headers": headers }),
            )
        };
        Ok(match self {
            Self::Claude => {
                let mut entry = common(server.transport.map(Transport::as_str), Some("http"));
                server.other_keys.iter().for_each(|(key, value)| entry[key] = value.clone());
                entry
            }
            Self::Common { http, .. } => common(http.map(|_| "stdio"), http),
            Self::OpenCode => {
                let command: Vec<_> = server.command.iter().chain(&server.args).collect();
                let transport = if server.url.is_some() { "remote" } else { "local" };
                without_empties(
                    json!({ "type": transport, "command": command, "environment": server.env, "url": server.url, "headers": server.headers }),
                )
            }
            Self::Codex if is_sse => return Err("it has no SSE transport".into()),
            Self::Codex => codex(&server)?,
        })
    }

    /// The inverse of [`Self::render`]: `None` if anything in the entry would be lost.
    pub fn read(self, entry: &Value) -> Option<Server> {
        let mut keys = entry.as_object()?.clone();
        keys.retain(|key, value| {
            !matches!(
                (key.as_str(), value.as_bool()),
                ("enabled", Some(true)) | ("disabled", Some(false))
            )
        });
        let mut take = |key: &str| keys.shift_remove(key).unwrap_or_default();
        let transport = match take("type").as_str() {
            Some("sse") => Some("sse"),
            Some("http" | "streamableHttp" | "streamable-http" | "remote") => Some("http"),
            Some("stdio") if self == Self::Claude => Some("stdio"),
            Some("stdio" | "local") | None => None,
            Some(_) => return None,
        };
        let (mut command, mut args) = (take("command"), take("args"));
        if let Some((program, rest)) =
            command.as_array().cloned().as_deref().and_then(<[_]>::split_first)
        {
            (command, args) = (program.clone(), rest.into());
        }
        let mut first = |names: &[&str]| {
            names.iter().map(|name| take(name)).find(|value| !value.is_null()).unwrap_or_default()
        };
        let (url, mut env, mut headers) = (
            first(&["url", "httpUrl", "serverUrl"]),
            first(&["env", "environment"]),
            first(&["headers", "http_headers"]),
        );
        if ![&env, &headers].iter().all(|map| map.is_null() || map.is_object()) {
            return None;
        }
        let reference = |name: &Value| Some(Value::from(format!("${{{}}}", name.as_str()?)));
        for name in first(&["env_vars"]).as_array().into_iter().flatten() {
            env[name.as_str()?] = reference(name)?;
        }
        for (header, name) in first(&["env_http_headers"]).as_object().into_iter().flatten() {
            headers[header] = reference(name)?;
        }
        if let Some(name) = first(&["bearer_token_env_var"]).as_str() {
            headers["Authorization"] = format!("Bearer ${{{name}}}").into();
        }
        let read = without_empties(
            json!({ "type": transport, "command": command, "args": args, "env": env, "url": url, "headers": headers }),
        );
        let mut server: Server = serde_json::from_value(read).ok()?;
        for text in server.texts_mut() {
            let braced =
                if self == Self::OpenCode { text.replace("{env:", "${") } else { text.clone() };
            let is_portable = !braced.contains("{file:");
            *text = Variables::WithDefaults.respell(&braced).ok().filter(|_| is_portable)?;
        }
        (keys.is_empty() || self == Self::Claude).then_some(Server { other_keys: keys, ..server })
    }
}

/// Codex takes the names of variables, in keys of their own, in place of templates.
fn codex(server: &Server) -> Result<Value, String> {
    let cannot = |place: &str| {
        Err(format!(
            "it can pass a variable on under its own name or as a whole header, but not in {place}"
        ))
    };
    if server.command.iter().chain(&server.args).chain(&server.url).any(|text| text.contains("${"))
    {
        return cannot("a command, an argument or an address");
    }
    let (mut env, mut env_vars, mut headers, mut env_headers, mut bearer) =
        (Map::new(), Vec::new(), Map::new(), Map::new(), None);
    for (name, value) in &server.env {
        match sole_reference(value) {
            Some(variable) if variable == name => env_vars.push(name),
            _ if value.contains("${") => return cannot(&format!("`env.{name}`")),
            _ => drop(env.insert(name.clone(), json!(value))),
        }
    }
    for (name, value) in &server.headers {
        match (sole_reference(value), value.strip_prefix("Bearer ").and_then(sole_reference)) {
            (Some(variable), _) => drop(env_headers.insert(name.clone(), json!(variable))),
            (_, Some(variable)) if name.eq_ignore_ascii_case("authorization") => {
                bearer = Some(variable)
            }
            _ if value.contains("${") => return cannot(&format!("`headers.{name}`")),
            _ => drop(headers.insert(name.clone(), json!(value))),
        }
    }
    Ok(without_empties(json!({
        "command": server.command, "args": server.args, "env": env, "env_vars": env_vars, "url": server.url,
        "bearer_token_env_var": bearer, "http_headers": headers, "env_http_headers": env_headers,
    })))
}
