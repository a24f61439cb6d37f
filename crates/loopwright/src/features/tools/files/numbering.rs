//! Line numbers: put before the lines that the model reads, and noticed when it copies them back.

use similar::TextDiff;

use loopwright::Scope;

/// `text` with a number and a tab before each line, counting from `first`.
pub(super) fn add(scope: &Scope, text: &str, first: usize) -> String {
    // The gate would not know a key of several lines once there are numbers in it.
    let redacted = scope.secrets().redact(text.to_owned());
    let [before, after] = [text, &redacted].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let number = |(index, line): (usize, &&str)| format!("{}\t{line}", first + index);
    if before.len() == after.len() {
        return after.iter().enumerate().map(number).collect();
    }
    let diff = TextDiff::from_slices(&before, &after);
    diff.ops().iter().flat_map(|op| (op.old_range().start..).zip(&after[op.new_range()])).map(number).collect()
}

/// `text` without the numbers that start its lines; `None` if no line has one.
pub(super) fn strip(text: &str) -> Option<String> {
    let plain: String = text.split_inclusive('\n').map(|line| split(line).map_or(line, |(_, rest)| rest)).collect();
    (plain.len() < text.len()).then_some(plain)
}

/// Whether `text` has several lines, and numbers them as `read_file` does.
pub(super) fn is_numbered(text: &str) -> bool {
    let numbers: Option<Vec<usize>> = text.lines().map(|line| Some(split(line)?.0)).collect();
    numbers.is_some_and(|all| all.len() > 1 && all.windows(2).all(|pair| pair[1].checked_sub(pair[0]) == Some(1)))
}

fn split(line: &str) -> Option<(usize, &str)> {
    let (number, rest) = line.split_once('\t')?;
    Some((number.trim_start().parse().ok()?, rest))
}
