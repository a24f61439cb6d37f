//! Seatbelt tells us of no refusal, and gives the program the same error for each. The path beside it shows the cause.

use std::path::Path;

use crate::system::sandbox::Confinement;
use crate::system::sandbox::layout::Kind;
use crate::system::sandbox::notes::Cause;

const MOST_LINES: usize = 20;

pub(in crate::system::sandbox) fn explain(command: &Confinement, errors: &str) {
    let bounds = &command.bounds;
    for line in errors.lines().filter(|line| line.contains("peration not permitted")).take(MOST_LINES) {
        // The first word names the program.
        let words = line.split(|letter: char| letter.is_whitespace() || "\"'`‘’:,()".contains(letter)).skip(1);
        let named =
            words.filter(|word| word.contains(['/', '.'])).filter_map(|word| bounds.workspace.resolve(word).ok());
        let Some(path) = named.last() else {
            line.to_lowercase().contains("connect").then(|| command.note(Cause::Network, ""));
            continue;
        };
        let is_temporary = ["/private/tmp", "/private/var"].iter().any(|folder| path.starts_with(Path::new(folder)));
        let cause = match (bounds.rule_against(&path, true), command.layout.at(&path)) {
            (Some(rule), _) => Cause::Denied(rule.to_owned()),
            (_, Kind::Closed) if is_temporary => Cause::OthersTemporary,
            (_, Kind::Closed) => Cause::Closed,
            (_, Kind::Private) => Cause::Private,
            (_, Kind::Masked(_)) => Cause::HoldsSecrets,
            (_, Kind::Readable) if bounds.is_inside(&path) => Cause::OnlyReads,
            (_, Kind::Readable) => Cause::Outside,
            _ if bounds.is_guarded(&path) => Cause::Guarded,
            _ => continue,
        };
        command.note(cause, command.show(&path));
    }
}
