//! Processes on Windows. A command lives in a job object, which all that it starts join, and which the system ends
//! when our handle to it closes.
#![allow(unsafe_code)]

mod programs;
mod streams;

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle, RawHandle};
use std::os::windows::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use portable_pty::{CommandBuilder, SlavePty};
use tokio::process::{Child, Command};
use win32job::{ExtendedLimitInfo, Job};
use windows_sys::Win32::System::JobObjects::TerminateJobObject;
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, CREATE_SUSPENDED, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, QueryFullProcessImageNameW,
};

use super::Confine;
pub use programs::{program_command, shell, shell_command, system_program};
pub(crate) use streams::{Keyboard, Reader, Streams, TheirEnds, take_the_terminal};

const POLL: Duration = Duration::from_millis(10);

#[link(name = "ntdll")]
unsafe extern "system" {
    /// The documented way needs the first thread's handle, which the standard library does not give out.
    fn NtResumeProcess(process: RawHandle) -> i32;
}

/// All processes of one command.
pub(super) struct Processes {
    first: First,
    job: Job,
    terminal: Option<Box<dyn SlavePty + Send>>,
    is_spared: bool,
}

enum First {
    Plain(Box<Child>),
    OnATerminal(Box<dyn portable_pty::Child + Send + Sync>),
}

impl Processes {
    /// Nothing runs between fork and exec here, and nothing would be confined by it.
    pub fn spawn(mut command: Command, _: Option<Confine>, ends: Option<TheirEnds>) -> io::Result<Self> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        let join = |process: Option<RawHandle>| -> io::Result<RawHandle> {
            let process = process.ok_or_else(|| io::Error::other("the new process has no handle"))?;
            Ok(job.assign_process(process as isize).map(|()| process)?)
        };
        let terminal = ends.and_then(|ends| ends.0);
        let first = if let Some(terminal) = &terminal {
            // What it starts before it has joined shares its console, and ends when that closes.
            let child = terminal.spawn_command(for_a_terminal(command.as_std())?).map_err(io::Error::other)?;
            let _ = join(child.as_raw_handle());
            First::OnATerminal(child)
        } else {
            // With a hidden console of its own, it neither reads ours nor gets our Ctrl-C.
            let mut child = command.creation_flags(CREATE_NO_WINDOW | CREATE_SUSPENDED).spawn()?;
            let process = join(child.raw_handle()).inspect_err(|_| _ = child.start_kill())?;
            // SAFETY: `child` keeps the handle open.
            if unsafe { NtResumeProcess(process) } < 0 {
                return Err(io::Error::other("Windows did not let the new process go on"));
            }
            First::Plain(child.into())
        };
        Ok(Self { first, job, terminal, is_spared: false })
    }

    pub fn child(&mut self) -> Option<&mut Child> {
        if let First::Plain(child) = &mut self.first { Some(child) } else { None }
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        loop {
            match &mut self.first {
                First::Plain(child) => return child.wait().await,
                First::OnATerminal(child) => match child.try_wait()? {
                    Some(status) => return Ok(ExitStatus::from_raw(status.exit_code())),
                    None => tokio::time::sleep(POLL).await,
                },
            }
        }
    }

    /// Those that are spared do not count.
    pub fn are_gone(&mut self) -> bool {
        self.is_spared || self.members().is_some_and(|members| members.is_empty())
    }

    /// They have detached if none of them prints to the command's output any more.
    pub fn spare_detached(&mut self, is_output_closed: bool) {
        self.is_spared = is_output_closed && self.job.set_extended_limit_info(&ExtendedLimitInfo::new()).is_ok();
    }

    pub fn spared(&self) -> Vec<i32> {
        let members = self.is_spared.then(|| self.members()).flatten().unwrap_or_default();
        members.into_iter().map(u32::cast_signed).collect()
    }

    /// Windows has no way to ask.
    pub fn ask_to_end(&mut self) {
        self.kill();
    }

    pub fn kill(&mut self) {
        if !self.is_spared {
            // SAFETY: `job` keeps the handle open.
            unsafe { TerminateJobObject(self.job.handle() as RawHandle, 1) };
        }
        // A console's output ends only when it is closed, and closing waits until the rest has been read.
        if let Some(terminal) = self.terminal.take() {
            std::thread::spawn(move || drop(terminal));
        }
    }

    /// `None` if there are too many to list.
    fn members(&self) -> Option<Vec<u32>> {
        let ids = self.job.query_process_id_list().ok()?.into_iter().map(|id| id as u32);
        // The host of their console joins too, and leaves in its own time.
        Some(ids.filter(|id| program_of(*id).is_none_or(|program| !program.ends_with(r"\conhost.exe"))).collect())
    }
}

/// In small letters.
fn program_of(id: u32) -> Option<String> {
    let mut name = [0; 1024];
    let mut length = name.len() as u32;
    // SAFETY: a handle that is not null is ours to close, and at most `length` units are written to `name`.
    let is_known = unsafe {
        let handle = Some(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, id)).filter(|handle| !handle.is_null())?;
        let process = OwnedHandle::from_raw_handle(handle);
        QueryFullProcessImageNameW(process.as_raw_handle(), 0, name.as_mut_ptr(), &raw mut length)
    };
    (is_known != 0).then(|| String::from_utf16_lossy(&name[..length as usize]).to_lowercase())
}

/// The same command, which names all of its variables.
fn for_a_terminal(command: &std::process::Command) -> io::Result<CommandBuilder> {
    let mut builder = CommandBuilder::new(command.get_program());
    builder.args(command.get_args());
    builder.env_clear();
    if command.get_envs().any(|(_, value)| value.unwrap_or_default().as_encoded_bytes().contains(&0)) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    command.get_envs().for_each(|(name, value)| builder.env(name, value.unwrap_or_default()));
    if let Some(folder) = command.get_current_dir() {
        // In place of a folder that is gone, it would take the home folder.
        folder.metadata().map(|_| builder.cwd(folder))?;
    }
    Ok(builder)
}
