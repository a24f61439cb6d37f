//! The sandbox on Linux.
//!
//! Namespaces give a command its own view of files, network and processes. Landlock stops writes and sockets that
//! a read-only mount does not, and seccomp closes the doors that neither covers. All is prepared before the fork,
//! because the child of a threaded program may only make system calls.

mod filters;
mod mounts;
mod network;
#[allow(unsafe_code)]
mod process;

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use tokio::process::Command;

use super::Kind;
use super::proxy::{Doors, Reach};
use crate::system::hosts::Hosts;
use crate::system::process::Confine;
use mounts::Mounts;
pub(crate) use process::Network;

/// Process 1 of the sandbox. Whatever is left when it exits, the kernel kills.
const INIT: &str = r#""$@"
status=$?
if [ $$ = 1 ] && kill -0 -1 2> /dev/null && sleep 0.1 && kill -0 -1 2> /dev/null; then
    echo "Its background processes were ended. To keep one, start it with background set." >&2
fi
exit $status"#;

pub(super) fn probe() -> Result<(), String> {
    let reach = Reach { hosts: Hosts::default(), has_internet: false, network: None };
    let (mut command, confine, _) =
        confine(&["/bin/sh", "-c", ":"], &[], Path::new("/"), reach).map_err(|error| error.to_string())?;
    let command = command.as_std_mut().env_clear().stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // SAFETY: the closure only makes system calls.
    #[allow(unsafe_code)]
    confine.into_iter().for_each(|confine| _ = unsafe { command.pre_exec(confine) });
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(format!("a trial command in it ended with {status}")),
        Err(error) => Err(format!(
            "Linux does not let this user set up namespaces ({error}), as in most containers and under Ubuntu's AppArmor rules"
        )),
    }
}

pub(super) fn confine(
    program: &[&str],
    layout: &[(&Path, &Kind)],
    folder: &Path,
    reach: Reach,
) -> io::Result<(Command, Option<Confine>, Doors)> {
    let shared = reach.network.clone();
    let (mut mounts, (listeners, doors)) = (Mounts::new(layout, folder)?, network::prepare(reach)?);
    let (mut landlock, seccomp) = (Some(filters::landlock()?), filters::seccomp()?);
    let identity = process::Identity::current();
    let confine = move || {
        shared.as_ref().map_or_else(|| identity.enter_namespaces(), |shared| shared.join())?;
        listeners.open()?;
        let mut landlock = landlock.take().ok_or(io::ErrorKind::Other)?;
        mounts.apply(&mut |folder| filters::allow_writing(&mut landlock, folder))?;
        process::become_process_one()?;
        mounts.show_only_own_processes();
        process::drop_privileges()?;
        filters::enforce(landlock, seccomp)
    };
    let mut command = Command::new("/bin/sh");
    command.args(["-c", INIT, "sandbox"]).args(program).current_dir(folder);
    Ok((command, Some(Box::new(confine)), doors))
}
