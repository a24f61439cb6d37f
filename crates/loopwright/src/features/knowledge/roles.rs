//! Finding the files of roles.

use std::collections::HashMap;
use std::path::PathBuf;

use super::place::{Found, Place, has_extension, is_readme, stem};
use crate::features::front_matter::{self, Fields};
use crate::features::role::{NO_FRONT_MATTER, Role};
use crate::features::tool_list::ToolList;
use loopwright::report::{Fate, Finding, Report};

/// The roles in the files of `places` and of their subfolders. Of two with one name, the earlier counts.
pub fn roles(places: &[Place], report: &mut dyn Report) -> Vec<Role> {
    roles_with_files(places, report).into_iter().map(|(role, _)| role).collect()
}

/// As [`roles`], each with its file.
pub fn roles_with_files(places: &[Place], report: &mut dyn Report) -> Vec<(Role, PathBuf)> {
    let (mut roles, mut by_name) = (Vec::<(Role, PathBuf)>::new(), HashMap::<String, usize>::new());
    for (place, file) in
        places.iter().flat_map(|place| place.files("md toml").into_iter().map(move |file| (place, file)))
    {
        let (mut notes, path) = (Vec::new(), &file.path);
        match read(place, &file, &mut |fate, text| {
            notes.push(Finding { path: path.clone(), fate, text: text.to_owned() })
        }) {
            Ok(Some(role)) if let Some(&first) = by_name.get(&role.name.to_lowercase()) => {
                report.left(path, &format!("the role {} is already in {}", role.name, roles[first].1.display()));
                continue;
            }
            Ok(Some(role)) => {
                report.taken(path, &format!("the role {}", role.name));
                by_name.insert(role.name.to_lowercase(), roles.len());
                roles.push((role, path.clone()));
            }
            Ok(None) => {}
            Err(why) => report.warn(path, &why),
        }
        notes.into_iter().for_each(|note| report.add(note));
    }
    roles
}

fn read(place: &Place, file: &Found, note: &mut dyn FnMut(Fate, &str)) -> Result<Option<Role>, String> {
    let (text, name) = (place.read(file)?, stem(&file.path));
    if has_extension(&file.path, "toml") {
        let fields = Fields::of_toml(&text)?;
        return Role::of(&name, &fields, &fields.text("developerinstructions").unwrap_or_default(), note).map(Some);
    }
    let left = match front_matter::split(&text)? {
        (None, body) if is_titled_for(&name, body) && !is_readme(&file.path) => {
            return Role::of(&name, &Fields::default(), body, note).map(Some);
        }
        (None, _) if file.path.parent() == Some(&place.folder) && !is_readme(&file.path) => {
            return Err(NO_FRONT_MATTER.to_owned());
        }
        (None, _) => "it has no front matter, so it is no role",
        (Some(fields), _) if fields.restricts("disablemodelinvocation") || fields.flag("infer") == Some(false) => {
            "the model may not choose this role, and there is no other way to start one"
        }
        (Some(fields), _) if fields.text("kind").is_some_and(|kind| kind == "remote") => {
            "remote agents are not supported"
        }
        (Some(fields), body) => {
            let mut role = Role::of(&name, &fields, body, note)?;
            if let Some(tools) = role.tools.as_mut().filter(|_| place.belongs_to(".github .copilot")) {
                tools.extend(ToolList::bare_names_of_servers(&fields));
            }
            return Ok(Some(role));
        }
    };
    note(Fate::Left, left);
    Ok(None)
}

/// Whether a text with no front matter is a role all the same: it has its file's name as its title, and says what it is.
fn is_titled_for(name: &str, text: &str) -> bool {
    let letters = |text: &str| text.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
    let title = text.trim_start().lines().next().filter(|line| line.starts_with('#'));
    title.is_some_and(|title| letters(title).starts_with(&letters(name)))
        && ["# Description", "You are "].iter().any(|mark| text.contains(mark))
}
