//! Claude Code's `settings.json`, `settings.local.json` and `~/.claude.json`.

use serde_json::{Map, Value};

use super::Reading;

type Fields = Map<String, Value>;

pub(super) fn read(file: &mut Reading, fields: &mut Fields) {
    file.within(fields, "permissions", permissions);
    file.within(fields, "sandbox", sandbox);
    file.hooks(fields.shift_remove("hooks"));
    file.turns_hooks_off = fields.shift_remove("disableAllHooks").is_some_and(|off| off == true);
    servers(file, fields);

    // An older form of a rule against reading.
    let ignored = file.texts("ignorePatterns", fields.shift_remove("ignorePatterns"));
    file.rules("deny", ignored.iter().map(|path| format!("Read({path})")));
    if fields.shift_remove("autoMemoryEnabled").is_some_and(|on| on == false) {
        file.set("deny", "remember");
    }
    let excluded = file.texts("claudeMdExcludes", fields.shift_remove("claudeMdExcludes"));
    file.restrictions.excluded_instructions.extend(excluded);
    for (skill, state) in
        fields.shift_remove("skillOverrides").as_ref().and_then(Value::as_object).into_iter().flatten()
    {
        if state == "off" || state == "user-invocable-only" {
            file.restrictions.skills_off.push((skill.clone(), state != "off"));
        }
    }
    if fields
        .shift_remove("enabledPlugins")
        .is_some_and(|plugins| plugins.as_object().is_some_and(|all| all.values().any(|on| on == true)))
    {
        file.left("enabledPlugins: plugins are not loaded, so neither are their skills, roles and hooks");
    }
    if file.project.is_some() && file.settings.iter().any(|setting| setting.name == "hooks") {
        file.restrictions.guarded.push(file.path.with_file_name("settings.local.json"));
    }
}

pub(super) fn read_state(file: &mut Reading, fields: &mut Fields) {
    servers(file, fields);
    let off = file.texts("disabledMcpServers", fields.shift_remove("disabledMcpServers"));
    file.restrictions.servers_off.extend(off);
}

fn permissions(file: &mut Reading, fields: &mut Fields) {
    for option in ["deny", "ask", "allow"] {
        let rules = file.texts(option, fields.shift_remove(option));
        file.rules(option, rules);
    }
    match fields.shift_remove("defaultMode").as_ref().map(|mode| mode.as_str().unwrap_or_default()) {
        Some("plan") => file.set("mode", "plan"),
        Some("default" | "manual") => file.set("mode", "ask"),
        Some("dontAsk") => {
            [("mode", "ask"), ("on_ask", "deny")].into_iter().for_each(|(name, value)| file.set(name, value))
        }
        Some(mode @ ("acceptEdits" | "auto" | "bypassPermissions")) => {
            file.left(&format!("defaultMode {mode}: only your own `mode` can widen rights"))
        }
        Some(other) => file.warn(&format!("defaultMode {other:?} is unknown, and not obeyed; use --mode")),
        None => {}
    }
    if fields.shift_remove("disableBypassPermissionsMode").is_some_and(|value| value == "disable") {
        file.restrictions.against_full_mode.push(file.path.clone());
    }
    for folder in file.texts("additionalDirectories", fields.shift_remove("additionalDirectories")) {
        let home = folder
            .strip_prefix('~')
            .zip(std::env::home_dir())
            .map(|(rest, home)| home.join(rest.trim_start_matches('/')));
        match home.unwrap_or_else(|| file.project.as_ref().unwrap_or(&file.workspace).join(&folder)) {
            path if path.is_dir() => file.set("allow_dir", path.display().to_string()),
            _ => file.left(&format!("the additional directory {folder}: there is no such folder")),
        }
    }
}

fn sandbox(file: &mut Reading, fields: &mut Fields) {
    if fields.shift_remove("allowUnsandboxedCommands").is_some_and(|allowed| allowed == false) {
        file.set("deny", "bash(unsandboxed: *)");
    }
    if fields.shift_remove("enabled").is_some_and(|on| on == true) {
        file.restrictions.against_full_mode.push(file.path.clone());
    }
    if fields.shift_remove("credentials").is_some() {
        file.warn("sandbox.credentials is not obeyed; loopwright masks the secrets that it knows by name or form");
    }
    file.within(fields, "sandbox.filesystem", |file, fields| {
        for (name, tool) in [("denyRead", "Read"), ("denyWrite", "Edit")] {
            // Here, unlike in a rule, one slash is the root of the disk.
            let anchored = |path: &String| match path.chars().next() {
                Some('/') => format!("{tool}(//{})", path.trim_start_matches('/')),
                Some('~') => format!("{tool}({path})"),
                _ => format!("{tool}(/{})", path.trim_start_matches("./")),
            };
            let paths = file.texts(name, fields.shift_remove(name));
            file.rules("deny", paths.iter().map(anchored));
        }
    });
    file.within(fields, "sandbox.network", |file, fields| {
        for host in file.texts("deniedDomains", fields.shift_remove("deniedDomains")) {
            let rules =
                [format!("bash(network: {host})"), format!("bash(network: {host}:*)"), format!("web_fetch({host})")];
            file.rules("deny", rules);
        }
        if fields.shift_remove("strictAllowlist").is_some_and(|strict| strict == true) {
            file.warn("sandbox.network.strictAllowlist is not obeyed: a command can ask you for any host");
        }
    });
}

fn servers(file: &mut Reading, fields: &mut Fields) {
    file.servers(fields.shift_remove("mcpServers"));
    let off = file.texts("disabledMcpjsonServers", fields.shift_remove("disabledMcpjsonServers"));
    file.restrictions.servers_off.extend(off);
    for list in ["deniedMcpServers", "allowedMcpServers"] {
        let Some(Value::Array(entries)) = fields.shift_remove(list) else { continue };
        let names: Vec<String> =
            entries.iter().filter_map(|entry| entry["serverName"].as_str().map(str::to_owned)).collect();
        if names.len() < entries.len() {
            file.warn(&format!("{list} is obeyed only where it has a serverName"));
        }
        if list == "deniedMcpServers" {
            file.restrictions.servers_off.extend(names)
        } else {
            file.restrictions.only_servers.push(names)
        }
    }
}

/// The user's own file turns off all of Claude Code's hooks. A project's cannot turn off the user's.
pub(super) fn obey_disable_all_hooks(files: &mut [Reading]) {
    let scopes: Vec<bool> =
        files.iter().filter(|file| file.turns_hooks_off).map(|file| file.project.is_none()).collect();
    let is_claudes = |file: &&mut Reading| !file.is_in(".codex") && !file.is_in(".gemini");
    for file in files.iter_mut().filter(is_claudes) {
        let is_off = scopes.iter().any(|is_own| *is_own || file.project.is_some());
        if is_off && file.settings.extract_if(.., |setting| setting.name == "hooks").count() > 0 {
            file.left("hooks: disableAllHooks turns them off");
        }
    }
}
