//! Parses Java time zone ids.

use datafusion::common::{Result, exec_datafusion_err};
use jiff::tz::{Offset, TimeZone};

/// Whether a Java zone id names a zone whose offset is always zero.
pub fn is_utc(zone_id: &str) -> bool {
    let name = zone_id.trim().to_ascii_uppercase();
    let name = name.strip_prefix("ETC/").unwrap_or(&name);
    matches!(
        name,
        "UCT" | "UNIVERSAL" | "ZULU" | "GREENWICH" | "GMT0" | "Z"
    ) || parse_offset_seconds(name) == Some(0)
}

/// Parses a Java zone id: a name such as `Asia/Tokyo`, or an offset such as `GMT+09:00`.
pub fn parse_zone(zone_id: &str) -> Result<TimeZone> {
    let short_id = SHORT_IDS.iter().find(|(short_id, _)| *short_id == zone_id);
    let name = short_id.map_or(zone_id, |(_, name)| name);
    let zone = match parse_offset_seconds(name) {
        _ if is_utc(name) => Some(TimeZone::UTC),
        Some(seconds) => Offset::from_seconds(seconds).ok().map(TimeZone::fixed),
        None => jiff::tz::db().get(name).ok(),
    };
    zone.ok_or_else(|| exec_datafusion_err!("'{zone_id}' is not a known time zone"))
}

/// The abbreviations in Java's `ZoneId.SHORT_IDS` that the time zone database lacks.
const SHORT_IDS: [(&str, &str); 25] = [
    ("ACT", "Australia/Darwin"),
    ("AET", "Australia/Sydney"),
    ("AGT", "America/Argentina/Buenos_Aires"),
    ("ART", "Africa/Cairo"),
    ("AST", "America/Anchorage"),
    ("BET", "America/Sao_Paulo"),
    ("BST", "Asia/Dhaka"),
    ("CAT", "Africa/Harare"),
    ("CNT", "America/St_Johns"),
    ("CST", "America/Chicago"),
    ("CTT", "Asia/Shanghai"),
    ("EAT", "Africa/Addis_Ababa"),
    ("ECT", "Europe/Paris"),
    ("IET", "America/Indiana/Indianapolis"),
    ("IST", "Asia/Kolkata"),
    ("JST", "Asia/Tokyo"),
    ("MIT", "Pacific/Apia"),
    ("NET", "Asia/Yerevan"),
    ("NST", "Pacific/Auckland"),
    ("PLT", "Asia/Karachi"),
    ("PNT", "America/Phoenix"),
    ("PRT", "America/Puerto_Rico"),
    ("PST", "America/Los_Angeles"),
    ("SST", "Pacific/Guadalcanal"),
    ("VST", "Asia/Ho_Chi_Minh"),
];

fn parse_offset_seconds(zone_id: &str) -> Option<i32> {
    let mut prefixes = ["UTC", "GMT", "UT", ""].into_iter();
    let offset = prefixes.find_map(|prefix| zone_id.strip_prefix(prefix))?;
    if offset.is_empty() {
        return (!zone_id.is_empty()).then_some(0);
    }
    let (sign, digits) = match offset.split_at_checked(1)? {
        ("+", digits) => (1, digits),
        ("-", digits) => (-1, digits),
        _ => return None,
    };
    let (hours, minutes) = (digits.split_once(':').or(digits.split_at_checked(2)))
        .filter(|(_, minutes)| !minutes.is_empty())
        .unwrap_or((digits, "0"));
    let (hours, minutes) = (hours.parse::<u8>().ok()?, minutes.parse::<u8>().ok()?);
    let seconds = i32::from(hours) * 3600 + i32::from(minutes) * 60;
    (minutes < 60 && seconds <= 18 * 3600).then_some(sign * seconds)
}
