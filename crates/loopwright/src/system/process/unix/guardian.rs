//! Kills a command when we die with no chance to do it ourselves.
//!
//! The guardian is a shell that waits on a pipe whose other end we hold. However we die, the kernel
//! closes that end, and the shell wakes.

use std::io::{self, Cursor, PipeWriter, Write};
use std::process::Stdio;

use rustix::process::Pid;
use tokio::process::{Child, Command};

use super::family::Mark;
use super::programs::SYSTEM_PATH;

/// `$1` is the mark. The second round catches what was forked during the first.
const SCRIPT: &str = r#"
trap '' HUP INT TERM
read -r group || exit
read -r _
kill -s KILL -- "-$group"
for round in 1 2; do
    for file in $(grep -l "^Max file locks  *$1 " /proc/[0-9]*/limits); do
        pid=${file%/limits}
        kill -s KILL "${pid#/proc/}"
    done
done
"#;

/// Watches over one command. Dropping it dismisses it.
pub(super) struct Guardian {
    // Fields drop in this order, so the shell is killed before the closing pipe could wake it.
    _shell: Child,
    lifeline: PipeWriter,
}

impl Guardian {
    pub fn spawn(mark: Mark) -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let shell = Command::new("/bin/sh")
            .args(["-c", SCRIPT, "loopwright-guardian", &mark.0.to_string()])
            .env_clear()
            .env("PATH", SYSTEM_PATH)
            .current_dir("/")
            .stdin(watched)
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            // A signal to our whole group must not take the guardian with us.
            .process_group(0)
            .kill_on_drop(true)
            .spawn()?;
        Ok(Self { _shell: shell, lifeline })
    }

    /// A function that names the group to kill, safe to call between fork and exec.
    ///
    /// The child calls it itself, so there is no moment at which it runs unguarded.
    pub fn enlister(&self) -> io::Result<impl Fn(Pid) -> io::Result<()> + Send + Sync + use<>> {
        let lifeline = self.lifeline.try_clone()?;
        Ok(move |group: Pid| {
            let mut line = Cursor::new([0; 16]);
            writeln!(line, "{}", group.as_raw_pid())?;
            (&lifeline).write_all(&line.get_ref()[..line.position() as usize])
        })
    }
}
