//! Keys by name, as in `<esc>:wq<enter>`.

/// Each has its spellings, then what a terminal sends for it.
const NAMED: [(&str, &str); 15] = [
    ("enter return cr", "\n"),
    ("esc escape", "\x1b"),
    ("tab", "\t"),
    ("space", " "),
    ("backspace bs", "\x7f"),
    ("delete", "\x1b[3~"),
    ("up", "\x1b[A"),
    ("down", "\x1b[B"),
    ("right", "\x1b[C"),
    ("left", "\x1b[D"),
    ("home", "\x1b[H"),
    ("end", "\x1b[F"),
    ("pageup", "\x1b[5~"),
    ("pagedown", "\x1b[6~"),
    ("lt", "<"),
];

/// `input` with the characters that its named keys stand for. All else between angle brackets is text.
pub(super) fn expand(input: &str) -> String {
    let mut pieces = input.split('<');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |typed, piece| {
        match piece.split_once('>').and_then(|(name, rest)| Some((key(&name.to_ascii_lowercase())?, rest))) {
            Some((key, rest)) => typed + &key + rest,
            None => typed + "<" + piece,
        }
    })
}

fn key(name: &str) -> Option<String> {
    if let Some(&[letter @ (b'a'..=b'z' | b'['..=b'_')]) =
        ["ctrl-", "ctrl+", "c-"].iter().find_map(|prefix| name.strip_prefix(prefix)).map(str::as_bytes)
    {
        return Some(char::from(letter & 0x1f).into());
    }
    let (_, sent) = NAMED.iter().find(|(names, _)| names.split(' ').any(|known| known == name))?;
    Some((*sent).to_owned())
}
