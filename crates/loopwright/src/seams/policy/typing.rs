//! The ruling on what is typed into a running program. It is a change like any other, and may be a command besides.

use loopwright_core::{Access, Call, Typed};

use super::Mode;
use super::by_name::Concern;
use super::ruling::Case;
use crate::system::shell::{Script, UNKNOWN};

impl Case<'_> {
    /// What to ask about, beyond what the mode asks about any change; or why it must not be typed.
    pub fn about_typing(&self, typed: &Typed) -> Result<Vec<Concern>, String> {
        let call = &Call { name: "bash".to_owned(), ..self.call.clone() };
        // Any program may hand a line to a shell, as `ssh` does.
        for line in typed.text.split(|key: char| key.is_control() && key != '\t') {
            Case { call, access: &Access::runs(line), ..*self }.denials(Script::parse(line).as_ref())?;
        }
        let mut concerns = Vec::new();
        if is_a_shell(&typed.into) {
            // History, completion and aliases can make any command of any keys, so a deny rule is never sure to hold.
            let unknown = "${typed}";
            let doubt =
                Case { call, access: &Access::runs(unknown), ..*self }.denials(Script::parse(unknown).as_ref())?;
            if let Some(why) = doubt.as_ref().filter(|_| self.policy.mode == Mode::Full) {
                return Err(format!("Not typed: this job is a shell, and {why}. Run the command with bash."));
            }
            concerns.extend(doubt.map(|why| Concern { why, rule: None }));
            if let Some(script) =
                Script::parse(&typed.text.replace('\r', "\n")).filter(|_| self.policy.mode == Mode::Auto)
            {
                let access = &Access { sandboxed: true, ..Access::runs(&typed.text) };
                concerns.extend(Case { call, access, ..*self }.about_script(&script));
            }
        }
        if typed.has_more_rights && self.policy.mode != Mode::Full && !self.is_allowed_whole() {
            let why = "that program runs outside the sandbox, or has your secrets".to_owned();
            concerns.push(Concern { why, rule: Some(self.call.name.clone()) });
        }
        Ok(concerns)
    }
}

/// To the parser, a shell that reads its input runs a command that is not known.
fn is_a_shell(command: &str) -> bool {
    Script::parse(command).is_none_or(|script| {
        script.commands.iter().any(|command| command.words.first().is_some_and(|program| program.contains(UNKNOWN)))
    })
}
