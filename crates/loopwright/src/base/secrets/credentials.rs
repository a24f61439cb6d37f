//! Taking connection strings and passwords out of an error's text.

const REMOVED: &str = "[removed]";
/// How the name of a secret ends, in lower case.
const SECRET_NAMES: [&str; 9] =
    ["password", "passwd", "pwd", "secret", "apikey", "api_key", "api-key", "accountkey", "_token"];
/// The other parts of a connection string that is written as `name=value`.
const PLACE_NAMES: [&str; 10] =
    ["host", "hostaddr", "server", "source", "port", "user", "user id", "uid", "dbname", "database"];

/// `text` without addresses of services, the credentials and queries of web addresses, and the values of passwords.
pub(crate) fn without_credentials(text: &str) -> String {
    let text: String = text.split_inclusive(char::is_whitespace).map(without_address).collect();
    let text = without_values(&text, &["bearer"], &[' ']);
    match without_values(&text, &SECRET_NAMES, &['=', ':']) {
        same if same == text => same,
        rest => without_values(&rest, &PLACE_NAMES, &['=']),
    }
}

fn without_address(word: &str) -> String {
    let Some((start, rest)) = word.split_once("://") else { return word.to_owned() };
    let before = start.trim_end_matches(|letter: char| letter.is_ascii_alphanumeric() || letter == '+');
    let address = rest.trim_end_matches(|letter: char| letter.is_whitespace() || "\"'`)],.:;".contains(letter));
    let after = &rest[address.len()..];
    if !["http", "https", "file"].contains(&&start[before.len()..]) {
        return format!("{before}{REMOVED}{after}");
    }
    // A password can hold any of the marks that end a host, and a path can hold an `@`, as in `/@types/node`.
    let has_password = |user: &str| !user.contains('/') || user.split('/').next().is_some_and(|it| it.contains(':'));
    let place = address.rsplit_once('@').filter(|(user, _)| has_password(user)).map_or(address, |(_, place)| place);
    format!("{start}://{}{after}", place.split('?').next().unwrap_or_default())
}

/// Replaces each value that follows one of `names` and one of `marks`.
fn without_values(text: &str, names: &[&str], marks: &[char]) -> String {
    let (mut kept, mut rest) = (String::new(), text);
    while let Some(mark) = rest.find(marks) {
        let (before, after) = rest.split_at(mark + 1);
        let name = before[..mark].trim_end_matches(['"', '\'', ' ']).to_ascii_lowercase();
        let value = after.trim_start_matches(' ').trim_start_matches("Some(");
        let length = match value.chars().next() {
            _ if !names.iter().any(|known| name.ends_with(known)) => 0,
            Some(quote @ ('"' | '\'')) => value[1..].find(quote).map_or(value.len(), |end| end + 2),
            _ => value.find(|letter: char| letter.is_whitespace() || letter == ';').unwrap_or(value.len()),
        };
        kept.extend([before, &after[..after.len() - value.len()], if length > 0 { REMOVED } else { "" }]);
        rest = &value[length..];
    }
    kept + rest
}
