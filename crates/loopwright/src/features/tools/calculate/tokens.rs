//! Splits an expression into numbers, names and signs, each in one spelling.

/// Other ways to write what the parser knows.
const SPELLINGS: [(&str, &str); 18] = [
    ("**", "^"),
    ("×", "*"),
    ("·", "*"),
    ("÷", "/"),
    ("−", "-"),
    ("（", "("),
    ("）", ")"),
    ("％", "%"),
    // Only the spaces tell a percentage less 3, `10 % - 3`, from the remainder `10 % -3`.
    (" % - ", "% - "),
    (" % -", " mod -"),
    ("π", " pi "),
    ("√", " sqrt "),
    ("°", " deg "),
    ("的", " * "),
    ("math.", ""),
    ("$", ""),
    ("€", ""),
    ("¥", ""),
];

pub(super) fn split(expression: &str) -> Result<Vec<String>, String> {
    let text = SPELLINGS.iter().fold(expression.to_lowercase(), |text, (from, to)| text.replace(from, to));
    let mut rest = text.trim().trim_end_matches(['=', '?', ' ']);
    let mut tokens = Vec::<String>::new();
    // For each open bracket: whether it holds a function's arguments, where a comma parts them.
    let mut brackets = Vec::new();

    while let Some(first) = rest.chars().next() {
        let length = match first {
            '0'..='9' | '.' => number_length(rest, brackets.last() != Some(&true)),
            // The x in `2x3` means times, so it does not start a name.
            'a'..='w' | 'y' | 'z' => run_length(rest, |next| next.is_ascii_alphanumeric()),
            '/' if rest.starts_with("//") => 2,
            _ => first.len_utf8(),
        };
        let (token, after) = rest.split_at(length);
        match token {
            "(" => brackets.push(tokens.last().is_some_and(|name| super::syntax::takes_a_list(name))),
            ")" => drop(brackets.pop()),
            _ => {}
        }
        tokens.push(if is_number(token) { plain_number(token)? } else { token.to_owned() });
        rest = after.trim_start();
    }
    Ok(tokens)
}

pub(super) fn is_number(token: &str) -> bool {
    token.starts_with(|first: char| first.is_ascii_digit() || first == '.')
}

fn run_length(text: &str, belongs: impl Fn(char) -> bool) -> usize {
    text.len() - text.trim_start_matches(belongs).len()
}

fn number_length(text: &str, with_commas: bool) -> usize {
    if let Some(digits) = text.strip_prefix("0x") {
        return 2 + run_length(digits, |next| next.is_ascii_hexdigit());
    }
    let mantissa = run_length(text, |next| next.is_ascii_digit() || "._".contains(next) || with_commas && next == ',');
    let exponent = text[mantissa..].strip_prefix('e').map(|rest| rest.strip_prefix(['+', '-']).unwrap_or(rest));
    match exponent.map(|digits| (digits, run_length(digits, |next| next.is_ascii_digit()))) {
        Some((digits, count @ 1..)) => text.len() - digits.len() + count,
        _ => mantissa,
    }
}

/// Takes out separators. A comma counts as one only between thousands: `1,5` may mean one and a half.
fn plain_number(number: &str) -> Result<String, String> {
    if let Some(digits) = number.strip_prefix("0x") {
        let value = u128::from_str_radix(digits, 16).map_err(|_| format!("write {number} in decimal"))?;
        return Ok(value.to_string());
    }
    let (whole, rest) = number.split_at(number.find(['.', 'e']).unwrap_or(number.len()));
    let in_thousands = whole.split_once(',').is_none_or(|(first, groups)| {
        first.len() <= 3 && !first.starts_with('0') && groups.split(',').all(|group| group.len() == 3)
    });
    if !in_thousands || rest.contains(',') {
        return Err(format!("the comma in {number} is unclear; use a point for decimals, and no commas"));
    }
    let plain = number.replace([',', '_'], "");
    plain.parse::<f64>().map_err(|_| format!("{number} is not a number"))?;
    Ok(plain.trim_end_matches('.').to_owned())
}
