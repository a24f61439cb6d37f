//! Options on a command line.

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches};

use crate::error::Result;
use crate::options::Options;
use crate::setting::{Setting, Source};

/// The options that were given. They stay [`Setting`]s until they are merged with those of other sources.
#[derive(Debug, Clone, Default)]
pub struct Flags(pub Vec<Setting>);

impl Flags {
    /// Parses words such as `--model local`.
    pub fn parse(words: &[String]) -> Result<Self> {
        let matches = Options::command().no_binary_name(true).disable_help_flag(true).try_get_matches_from(words);
        Ok(Self::from_arg_matches(&matches?)?)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> std::result::Result<Self, clap::Error> {
        let given = Setting::option_names().filter_map(|name| {
            let values = matches.try_get_raw(name).ok()??.map(|value| value.to_string_lossy().into_owned());
            Some(Setting { name: name.to_owned(), values: values.collect(), source: Source::Flag })
        });
        Ok(Self(given.collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> std::result::Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args for Flags {
    fn augment_args(command: clap::Command) -> clap::Command {
        Options::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Options::augment_args_for_update(command)
    }
}
