use serde_json::Value;

use crate::desk::*;

#[test]
fn a_bad_time_is_refused_with_the_cause() {
    let desk = Desk::running(&[]);
    desk.run(&["schedule", "add", "61 * * * *", "Go"]).exits(2).says("minute, hour");
    desk.run(&["schedule", "add", "0 0 30 2 *", "Go"]).exits(2).says("no time that will come");
    desk.run(&["schedule", "add", "* * * * *", "--timezone", "Mars/Base", "Go"]).exits(2).says("no time zone");
    desk.run(&["schedule", "list"]).prints("");
}

#[cfg(unix)]
#[test]
fn missed_firings_are_one_stored_run_with_the_folder_and_options_that_were_given() {
    let desk = Desk::running(&["touch made"]);
    desk.run(&[
        "schedule",
        "add",
        "0 9 1 1 *",
        "--timezone",
        "Asia/Tokyo",
        "--name",
        "n",
        "--append-system",
        "Be curt.",
        "Go",
    ])
    .exits(0);
    assert!(desk.run(&["schedule", "list"]).out.contains("-01-01 09:00:00 Asia/Tokyo"));
    let serve = || desk.command(&["schedule", "serve", "--once"]).current_dir(desk.beside("user")).done().exits(0).out;
    assert_eq!(serve(), "");

    let mut entry: Value = serde_json::from_str(&desk.get("../data/schedules/n.json")).unwrap();
    entry["since"] = 0.into();
    desk.put("../data/schedules/n.json", entry.to_string());
    assert!(serve().contains("answered  Done.") && serve().is_empty() && desk.path("made").exists());
    assert!(
        desk.server.last().said_by("system")[0].contains("Be curt.")
            && desk.run(&["list", "--json"]).lines().len() == 1
    );
    desk.run(&["schedule", "remove", "n"]).exits(0);
    desk.run(&["schedule", "list"]).prints("");
}
