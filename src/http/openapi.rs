//! The API's OpenAPI document, made from the table of routes.

use schemars::generate::{SchemaGenerator, SchemaSettings};
use serde_json::{Value, json};

use super::{Access, ROUTES, Route};
use crate::policy::Rule;

fn who_may(access: Access) -> &'static str {
    match access {
        Access::Signed => "Anyone, with a valid signature.",
        Access::SignedOut => "Also without signing in.",
        Access::To(operation) if operation.rule() != Rule::Person => {
            "The person, a key or an agent, but for what is protected."
        }
        Access::To(operation) if operation.is_open_to_keys() => "The person, or a key.",
        Access::To(_) => "The person alone, in a browser.",
    }
}

fn describe(route: &Route, generator: &mut SchemaGenerator) -> Value {
    let as_json = |schema: Value| json!({"application/json": {"schema": schema}});
    let in_path =
        route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> = in_path.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}})).collect();
    let error = json!({"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]});
    let mut operation = json!({
        "summary": route.summary,
        "description": who_may(route.access),
        "responses": {"200": {"description": "Done."}, "default": {"description": "Why not.", "content": as_json(error)}},
    });
    if let Some(output) = route.output {
        operation["responses"]["200"]["content"] = as_json(output(generator).into());
    }
    if let Some(query) = route.query.map(|query| query(generator).to_value()) {
        let is_required = |name: &str| {
            query["required"].as_array().is_some_and(|names| names.contains(&name.into()))
        };
        let keys = query["properties"].as_object().into_iter().flatten();
        parameters.extend(keys.map(|(name, schema)| json!({"name": name, "in": "query", "required": is_required(name), "schema": schema})));
    }
    if let Some(body) = route
        .body
        .map(|body| body(generator).to_value())
        .filter(|body| body.get("properties").is_some())
    {
        operation["requestBody"] = json!({"content": as_json(body)});
    }
    operation["parameters"] = parameters.into();
    operation
}

pub(super) fn document() -> Value {
    let settings = SchemaSettings::draft2020_12()
        .with(|settings| settings.definitions_path = "/components/schemas".into());
    let (mut generator, mut paths) = (settings.into_generator(), json!({}));
    for route in ROUTES.iter().filter(|route| route.path.starts_with("/api/")) {
        paths[route.path][route.method.as_str().to_ascii_lowercase()] =
            describe(route, &mut generator);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "dorkos", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"key": []}, {}],
        "paths": paths,
        "components": {
            "schemas": generator.take_definitions(true),
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer", "description": "From `dorkos auth key create`."}},
        },
    })
}
