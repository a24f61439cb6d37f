//! Signed commits, with the key kept out of the sandbox. Git is given a script as its signing program. That opens a
//! file with a special name, and the guard answers with a signature that was made outside.

use std::ffi::OsString;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::text::one_line;
use crate::system::bounds::Bounds;
use crate::system::git;
use crate::system::process::system_program;
use crate::system::sandbox::Confinement;
use crate::system::sandbox::layout::Kind;

/// Added to the name of a file, this asks for its signature.
pub(super) const ENDING: &str = ".loopwright-signature";

/// The two ways in which git asks for a signature. Checking one is left to the usual programs.
const SCRIPT: &str = r#"#!/bin/sh
case "$*" in
'-Y sign '*)
    for text; do :; done
    cat < "$text.loopwright-signature" > "$text.sig" ;;
'-Y '*) exec ssh-keygen "$@" ;;
*' -bsau '*)
    text=$(mktemp) && cat > "$text" && cat < "$text.loopwright-signature" && rm "$text" &&
        printf '\n[GNUPG:] SIG_CREATED \n' >&2 ;;
*) exec gpg "$@" ;;
esac
"#;

/// Does nothing unless the user's git is set up to sign.
pub(in crate::system::sandbox) fn set_up(
    command: &mut Confinement,
    environment: &mut Vec<(OsString, OsString)>,
) -> io::Result<()> {
    let own = command.git_folder.join("config");
    let is_for_git = |path: &&PathBuf| path.to_string_lossy().contains("git");
    let mut configs = command.bounds.shared().settings.iter().filter(is_for_git).chain([&own]);
    let signs = configs.any(|config| !git::settings(config, &["gpgSign", "signingKey"]).is_empty());
    if !signs || command.only_reads || !super::has_guard() {
        return Ok(());
    }
    let script = command.sandbox.scratch.file(SCRIPT, 0o500)?;
    command.layout.add(&script, Kind::Readable);
    command.signs = true;
    let count = environment
        .iter()
        .rfind(|(name, _)| name == "GIT_CONFIG_COUNT")
        .and_then(|(_, count)| count.to_str()?.parse().ok());
    let count: usize = count.unwrap_or(0);
    for (number, key) in (count..).zip(["gpg.program", "gpg.ssh.program"]) {
        environment.push((format!("GIT_CONFIG_KEY_{number}").into(), key.into()));
        environment.push((format!("GIT_CONFIG_VALUE_{number}").into(), script.clone().into()));
    }
    environment.push(("GIT_CONFIG_COUNT".into(), (count + 2).to_string().into()));
    Ok(())
}

/// Signs a commit or a tag, and nothing else, as the user's git would.
pub(super) fn sign(text: &[u8], bounds: &Bounds) -> io::Result<Vec<u8>> {
    // The settings of a repository that a command is making have not been checked yet.
    let folder = bounds.repository.as_ref().map_or(Path::new("/"), |repository| &repository.top);
    let header = String::from_utf8_lossy(text);
    let signer = header.lines().find_map(|line| line.strip_prefix("committer ").or(line.strip_prefix("tagger ")));
    let signer = signer.filter(|_| header.starts_with("tree ") || header.starts_with("object "));
    let signer = signer
        .and_then(|line| line.split_inclusive('>').next())
        .ok_or_else(|| io::Error::other("it is no commit or tag"))?;
    let setting =
        |key| git::run(folder, ["config", "--type=path", "--get", key], "").map(|value| value.trim_end().to_owned());
    let key = setting("user.signingKey");

    let (mut input, mut public_key) = (tempfile::tempfile()?, tempfile::NamedTempFile::new()?);
    input.write_all(text).and_then(|()| input.rewind())?;
    let mut program;
    if setting("gpg.format").as_deref() == Some("ssh") {
        let key = key.ok_or_else(|| io::Error::other("user.signingKey is not set"))?;
        program = Command::new(system_program(&setting("gpg.ssh.program").unwrap_or("ssh-keygen".to_owned())));
        program.args(["-Y", "sign", "-n", "git", "-f"]).env("SSH_ASKPASS_REQUIRE", "force");
        match key.strip_prefix("key::").or(key.starts_with("ssh-").then_some(&key)) {
            Some(literal) => {
                program.arg(public_key.write_all(literal.as_bytes()).map(|()| public_key.path())?).arg("-U")
            }
            None => program.arg(&key),
        };
    } else {
        program = Command::new(system_program(
            &setting("gpg.openpgp.program").or_else(|| setting("gpg.program")).unwrap_or("gpg".to_owned()),
        ));
        // The terminal is the chat's, so a passphrase can be asked for only in a window.
        program.args(["--batch", "--no-tty", "-bsau", key.as_deref().unwrap_or(signer)]).env_remove("GPG_TTY");
    }
    let output = program.current_dir(folder).stdin(input).output()?;
    if output.status.success() && !output.stdout.is_empty() {
        return Ok(output.stdout);
    }
    Err(io::Error::other(one_line(&String::from_utf8_lossy(&output.stderr), 200)))
}
