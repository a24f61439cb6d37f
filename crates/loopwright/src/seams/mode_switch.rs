//! Changing the mode of a task that is under way.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::permissions::Permissions;
use super::policy::Mode;

/// Changes one task's mode from anywhere. [`Task::mode_switch`](crate::Task::mode_switch) gives it.
#[derive(Clone, Default)]
pub struct ModeSwitch(Arc<Mutex<Switch>>);

#[derive(Default)]
struct Switch {
    mode: Option<Mode>,
    is_unrecorded: bool,
    /// Those of each agent at work, with the most that it may be given.
    governed: Vec<(Weak<Permissions>, Mode)>,
}

impl ModeSwitch {
    /// From now until the task ends or pauses, no call starts that `mode` would refuse or ask about. Commands that
    /// are running go on. A sub-agent never gets more rights than it began with.
    pub fn set(&self, mode: Mode) {
        let mut switch = self.0.lock();
        switch.is_unrecorded |= switch.mode.replace(mode) != Some(mode);
        for (permissions, most) in &switch.governed {
            permissions.upgrade().inspect(|permissions| permissions.set_mode(mode.min(*most)));
        }
    }

    /// The latest mode that the task was switched to, by this or by [`Scope::switch_mode`](crate::Scope::switch_mode).
    pub fn get(&self) -> Option<Mode> {
        self.0.lock().mode
    }

    pub(crate) fn govern(&self, permissions: &Arc<Permissions>, is_main_agent: bool) {
        let (mut switch, most) = (self.0.lock(), if is_main_agent { Mode::Full } else { permissions.mode() });
        switch.mode.inspect(|mode| permissions.set_mode(most.min(*mode)));
        switch.governed.retain(|(known, _)| known.strong_count() > 0);
        switch.governed.push((Arc::downgrade(permissions), most));
    }

    /// A switch that the journal does not have yet.
    pub(crate) fn take_unrecorded(&self) -> Option<Mode> {
        let mut switch = self.0.lock();
        switch.mode.filter(|_| std::mem::take(&mut switch.is_unrecorded))
    }
}
