//! The git commands that discard history.

use super::{Invocation, Simple, is_among};

impl Simple {
    pub fn discards_git_history(&self) -> bool {
        self.invocations().any(|invocation| invocation.program == "git" && discards_history(invocation))
    }
}

fn discards_history(git: Invocation<'_>) -> bool {
    let Some((subcommand, rest)) = git.plain_arguments().split_first() else { return false };
    let has_word = |words: &str| rest.iter().any(|word| is_among(word, words));
    let names_a_commit = |word: &String| {
        word.contains(['~', '^', '@']) || (word.len() >= 7 && word.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    let names_another = |word: &String| !word.starts_with('-') && word != "HEAD";
    match subcommand.as_str() {
        "reset" if git.has_option("", "hard soft merge keep") => rest.iter().any(names_another),
        "reset" => rest.iter().any(names_a_commit),
        "rebase" => !git.has_option("", "continue abort"),
        "commit" => git.has_option("", "amend"),
        "push" => {
            git.has_option("fd", "force force-with-lease delete mirror prune")
                || rest.iter().any(|word| word.starts_with(['+', ':']))
        }
        "branch" => git.has_option("DMCf", "force"),
        "tag" => git.has_option("df", "delete force"),
        "checkout" | "switch" => has_word("-B -C --force-create"),
        "stash" => rest.first().is_some_and(|action| is_among(action, "drop clear")),
        "reflog" => has_word("expire delete drop"),
        "gc" => git.has_option("", "prune"),
        name => is_among(name, "filter-branch filter-repo prune update-ref"),
    }
}
