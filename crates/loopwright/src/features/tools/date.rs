//! `get_current_date`: the clock, which is kept out of the prompt so that the prompt can be cached.

use jiff::Timestamp;
use jiff::tz::{Offset, TimeZone};
use schemars::JsonSchema;
use serde::Deserialize;

use loopwright::{Tool, ToolError};

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
struct Arguments {
    /// Like Asia/Tokyo. Default: local
    timezone: Option<String>,
}

/// Gives the date, weekday, time and zone.
pub fn get_current_date() -> Tool {
    Tool::new("get_current_date", "Today's date, weekday and time.", async |arguments: Arguments| {
        let name = arguments.timezone.unwrap_or_default();
        let unknown = || format!("Unknown timezone {name:?}. Use a name like Asia/Tokyo or UTC, or leave it out.");
        let now = Timestamp::now().to_zoned_datetime(zone(name.trim()).ok_or_else(|| ToolError::new(unknown()))?);
        let zone = now.time_zone().iana_name().map(|name| format!(" ({name})")).unwrap_or_default();
        Ok(format!("{}{zone}", now.strftime("%Y-%m-%d, %A, %H:%M:%S UTC%:z")))
    })
    .read_only()
}

fn zone(name: &str) -> Option<TimeZone> {
    if name.is_empty() || name.eq_ignore_ascii_case("local") {
        return Some(TimeZone::system());
    }
    TimeZone::get(&name.replace(' ', "_")).ok().or_else(|| offset(name).map(TimeZone::fixed))
}

/// Reads `UTC+8`, `GMT-3` and `+05:30`, all as east of Greenwich for plus.
fn offset(name: &str) -> Option<Offset> {
    let signed = name.trim_start_matches("UTC").trim_start_matches("GMT");
    let sign = if signed.starts_with('-') { -1 } else { 1 };
    let size = signed.strip_prefix(['+', '-'])?;
    let (hours, minutes) = size.split_once(':').unwrap_or((size, "0"));
    let below = |text: &str, limit: u8| text.parse::<u8>().ok().filter(|number| *number < limit).map(i32::from);
    Offset::from_seconds(sign * (below(hours, 15)? * 3600 + below(minutes, 60)? * 60)).ok()
}
