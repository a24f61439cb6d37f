//! Codex's `config.toml` and `hooks.json`.

use serde_json::{Map, Value};

use super::Reading;

pub(super) fn read(file: &mut Reading, fields: &mut Map<String, Value>) {
    // The chosen profile outranks the top of the file.
    let profile =
        fields.get("profile").and_then(Value::as_str).and_then(|name| fields.get("profiles")?.get(name)?.as_object());
    fields.extend(profile.cloned().unwrap_or_default());

    file.servers(fields.shift_remove("mcp_servers"));
    let hooks = fields.shift_remove("hooks").map(|mut hooks| {
        hooks.as_object_mut().map(|events| events.shift_remove("state"));
        hooks
    });
    file.hooks(hooks);

    let mut text =
        |name: &str| fields.shift_remove(name).map(|value| value.as_str().map_or(value.to_string(), str::to_owned));
    let (sandbox, permissions, approval) = (text("sandbox_mode"), text("default_permissions"), text("approval_policy"));
    let is_read_only = sandbox.as_deref() == Some("read-only") || permissions.as_deref() == Some(":read-only");
    match approval.as_deref() {
        Some("never") if is_read_only => file.set("mode", "plan"),
        // In a read-only sandbox, Codex asks before each change.
        policy if is_read_only || policy == Some("untrusted") => file.set("mode", "ask"),
        _ if sandbox.is_some() || approval.is_some() => {
            file.left("sandbox_mode, approval_policy: they are no stricter than the mode auto")
        }
        _ => {}
    }
    if let Some(name) = permissions.filter(|name| !name.starts_with(':')) {
        file.warn(&format!("the permission profile {name} is not obeyed; write it as `deny` in config.toml"));
    }
    if text("web_search").is_some_and(|mode| mode == "disabled") {
        file.set("deny", "web_search");
    }
    if fields.shift_remove("permissions").is_some() {
        file.left("permissions: profiles are not read");
    }
    let hides_variables = |policy: Value| {
        ["exclude", "include_only"].iter().any(|list| policy[list].get(0).is_some())
            || policy["inherit"].as_str().is_some_and(|which| which != "all")
    };
    if fields.shift_remove("shell_environment_policy").is_some_and(hides_variables) {
        file.warn("shell_environment_policy is not obeyed: commands get your variables, with the secrets masked");
    }
    file.within(fields, "features", |file, features| {
        for (feature, tool) in
            [("shell_tool", "bash"), ("web_search_request", "web_search"), ("multi_agent", "delegate")]
        {
            if features.shift_remove(feature).is_some_and(|on| on == false) {
                file.set("deny", tool);
            }
        }
    });
    file.within(fields, "skills", |file, skills| {
        let entries = skills.shift_remove("config");
        let off = entries.iter().filter_map(Value::as_array).flatten().filter(|entry| entry["enabled"] == false);
        let named = off.filter_map(|entry| entry["path"].as_str().or(entry["name"].as_str()));
        file.restrictions.skills_off.extend(named.map(|skill| (skill.to_owned(), false)));
    });
    let names = file.texts("project_doc_fallback_filenames", fields.shift_remove("project_doc_fallback_filenames"));
    file.restrictions.instruction_names.extend(names);
}
