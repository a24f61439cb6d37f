//! Backgrounds. Text takes the terminal's own colours, but a background must be chosen for a light or a dark terminal.

use std::sync::OnceLock;

use anstyle::{Ansi256Color, Color, RgbColor};

/// Asks the terminal for the colour of its background.
pub const QUERY: &str = "\x1b]11;?\x1b\\";

static TINTS: OnceLock<Tints> = OnceLock::new();

/// Each pair is for what was removed, and for what was added.
pub struct Tints {
    /// `None` where only 256 colours can be counted on and the terminal is dark, because none of those is faint enough.
    pub lines: Option<[Color; 2]>,
    pub words: [Color; 2],
    pub message: Color,
}

/// `None` if the terminal has not told its background.
pub fn tints() -> Option<&'static Tints> {
    TINTS.get()
}

/// Takes in the terminal's answer, such as `11;rgb:ffff/ffff/dddd`.
pub fn learn(answer: &str) {
    let channels = answer.split_once(':').into_iter().flat_map(|(_, channels)| channels.split('/'));
    let channels: Vec<u8> = channels.filter_map(|hex| u8::from_str_radix(hex.get(..2)?, 16).ok()).collect();
    let [red, green, blue, ..] = channels[..] else { return };
    let is_dark = 3 * u32::from(red) + 6 * u32::from(green) + u32::from(blue) < 1_280;
    let has_all_colours = std::env::var("COLORTERM").is_ok_and(|depth| ["truecolor", "24bit"].contains(&&*depth));
    let tint = |[r, g, b]: [u16; 3], percent: u16, [on_dark, on_light]: [u8; 2]| {
        let mix = |own: u8, other: u16| ((u16::from(own) * (100 - percent) + other * percent) / 100) as u8;
        match has_all_colours {
            true => Color::from(RgbColor(mix(red, r), mix(green, g), mix(blue, b))),
            false => Ansi256Color(if is_dark { on_dark } else { on_light }).into(),
        }
    };
    let (green, red) = ([46, 190, 80], [248, 81, 73]);
    TINTS.get_or_init(|| Tints {
        lines: (has_all_colours || !is_dark).then(|| [tint(red, 15, [52, 224]), tint(green, 15, [22, 194])]),
        words: [tint(red, 36, [52, 217]), tint(green, 36, [22, 157])],
        message: tint([128; 3], 16, [236, 254]),
    });
}

/// For what is printed right at the start. A terminal that answers at all does so long before this gives up.
pub async fn wait_for_the_answer() {
    for _ in (0..20).take_while(|_| tints().is_none()) {
        tokio::time::sleep(std::time::Duration::from_millis(5)).await;
    }
}
