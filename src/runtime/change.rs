//! What a tool call would do beyond its target, for whoever is asked to allow it.

use serde_json::Value;

use crate::text;

/// A diff for an edit. For a tool that is not built in, all its arguments, since any of them may matter.
pub(super) fn of(tool: &str, input: &Value) -> String {
    let text =
        |of: &Value, keys: &[&str]| keys.iter().find_map(|key| of[key].as_str()).map(str::to_owned);
    let replacement = |edit: &Value| {
        let new = text(edit, &["new_string", "newString", "content", "new_source"])?;
        Some(text::diff(&text(edit, &["old_string", "oldString"]).unwrap_or_default(), &new))
    };
    match tool {
        "Edit" | "Write" | "MultiEdit" | "NotebookEdit" => {
            let edits = input["edits"].as_array().into_iter().flatten().chain([input]);
            let everywhere =
                if input["replace_all"] == true { "Wherever it occurs:\n" } else { "" };
            text(input, &["diff"]).unwrap_or_else(|| {
                everywhere.to_owned() + &edits.filter_map(replacement).collect::<String>()
            })
        }
        _ if tool.starts_with("mcp__") && input.as_object().is_some_and(|keys| keys.len() > 1) => {
            format!("{input:#}")
        }
        _ => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::of;

    #[test]
    fn an_edit_is_its_diff_and_a_servers_tool_all_its_arguments() {
        assert!(
            of("Edit", &json!({"file_path": "a", "old_string": "x", "new_string": "y"}))
                .ends_with("-x\n+y\n")
        );
        assert!(of("Write", &json!({"file_path": "a", "content": "x\ny"})).ends_with("+x\n+y\n"));
        assert!(
            of("mcp__files__write", &json!({"path": "a", "content": "HIDDEN"})).contains("HIDDEN")
        );
        assert_eq!(of("Bash", &json!({"command": "ls", "description": "Lists"})), "");
    }
}
