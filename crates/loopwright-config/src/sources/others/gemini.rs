//! Gemini CLI's `settings.json`, in its nested form and in the older flat one.

use loopwright::CallPattern;
use serde_json::{Map, Value};

use super::Reading;
use super::rules::with_prefix;

type Fields = Map<String, Value>;

/// Those of our tools that Gemini CLI has too, and that a list of its core tools can therefore leave out.
const CORE: [&str; 8] =
    ["bash", "read_file", "write_file", "edit_file", "list_files", "search_files", "web_fetch", "web_search"];

pub(super) fn read(file: &mut Reading, fields: &mut Fields) {
    file.servers(fields.shift_remove("mcpServers"));
    let are_hooks_on = fields.shift_remove("hooksConfig").is_none_or(|config| config["enabled"] != false);
    file.hooks(fields.shift_remove("hooks").filter(|_| are_hooks_on));

    tools(file, fields, ["coreTools", "excludeTools", "allowedTools"]);
    file.within(fields, "tools", |file, fields| {
        tools(file, fields, ["core", "exclude", "allowed"]);
        rules(file, fields, "confirmationRequired", "ask");
    });
    servers(file, fields, ["allowMCPServers", "excludeMCPServers"]);
    file.within(fields, "mcp", |file, fields| servers(file, fields, ["allowed", "excluded"]));
    names(file, fields, "contextFileName");
    file.within(fields, "context", |file, fields| names(file, fields, "fileName"));
    file.within(fields, "general", |file, fields| match fields.shift_remove("defaultApprovalMode") {
        Some(mode) if mode == "plan" => file.set("mode", "plan"),
        Some(mode) if mode == "default" => file.set("mode", "ask"),
        _ => {}
    });
    file.within(fields, "security", |file, fields| {
        if fields.shift_remove("disableYoloMode").is_some_and(|off| off == true) {
            file.restrictions.against_full_mode.push(file.path.clone());
        }
    });
    file.within(fields, "skills", |file, fields| {
        let off = file.texts("disabled", fields.shift_remove("disabled"));
        file.restrictions.skills_off.extend(off.into_iter().map(|skill| (skill, false)));
    });
}

fn rules(file: &mut Reading, fields: &mut Fields, name: &str, option: &str) {
    let written = file.texts(name, fields.shift_remove(name));
    file.rules(option, written.into_iter().map(with_prefix));
}

fn tools(file: &mut Reading, fields: &mut Fields, [core, excluded, allowed]: [&str; 3]) {
    rules(file, fields, excluded, "deny");
    rules(file, fields, allowed, "allow");
    let Some(list) = fields.shift_remove(core).filter(|list| !list.is_null()) else { return };
    let only: Vec<CallPattern> =
        file.texts(core, Some(list)).into_iter().filter_map(|rule| with_prefix(rule).parse().ok()).collect();
    CORE.into_iter().filter(|tool| !only.iter().any(|rule| rule.names(tool))).for_each(|tool| file.set("deny", tool));
    file.taken(&format!("only {}", only.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")));
    file.restrictions.only_calls.push(only);
}

fn servers(file: &mut Reading, fields: &mut Fields, [allowed, excluded]: [&str; 2]) {
    let (only, off) =
        (file.texts(allowed, fields.shift_remove(allowed)), file.texts(excluded, fields.shift_remove(excluded)));
    file.restrictions.only_servers.extend((!only.is_empty()).then_some(only));
    file.restrictions.servers_off.extend(off);
}

fn names(file: &mut Reading, fields: &mut Fields, name: &str) {
    let names = file.texts(name, fields.shift_remove(name));
    file.restrictions.instruction_names.extend(names);
}
