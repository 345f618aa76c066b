//! Numbers and names as people read and type them.

use std::borrow::Cow;
use std::time::Duration;

/// Three significant digits and a unit, such as `16.7 ms`.
pub fn duration(ns: u64) -> String {
    if ns < 1000 {
        return format!("{ns} ns");
    }
    let units = [(1e3, "µs"), (1e6, "ms")];
    let fitting = units
        .into_iter()
        .find(|(unit, _)| (ns as f64) < unit * 999.5);
    let (unit, name) = fitting.unwrap_or((1e9, "s"));
    format!("{} {name}", significant(ns as f64 / unit))
}

/// Three significant digits and a binary unit, such as `1.50 MiB`.
pub fn bytes(bytes: u64) -> String {
    if bytes < 1024 {
        return format!("{bytes} B");
    }
    let power = (bytes.ilog2() / 10).min(4);
    let name = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
    let value = bytes as f64 / 1024f64.powi(power as i32);
    format!("{} {name}", significant(value))
}

fn significant(value: f64) -> String {
    let decimals = match value {
        ..9.995 => 2,
        9.995..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

/// With thousands separated, such as `12,345`.
pub fn count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", self::count(count / 1000), count % 1000),
    }
}

/// A count with its noun, such as `1 frame` or `2 frames`.
pub fn counted(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with(['h', 's']) => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

/// Text from a game, with whatever would steer a terminal or break a line written as an escape.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    let escape = |c: char| match steers(c) {
        true => c.escape_default().to_string(),
        false => c.to_string(),
    };
    text.chars().map(escape).collect::<String>().into()
}

/// Splits `1.5 ms` into its number and its unit in lower case.
fn quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number: f64 = number.trim().parse().ok()?;
    (number >= 0.0).then(|| (number, unit.to_lowercase()))
}

/// Reads `10s`, `250 ms`, `1.5min` and the like. A bare number counts seconds.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let seconds = quantity(text).and_then(|(number, unit)| {
        let per_unit = match unit.as_str() {
            "ns" => 1e-9,
            "us" | "µs" | "μs" => 1e-6,
            "ms" => 1e-3,
            "" | "s" | "sec" => 1.0,
            "m" | "min" => 60.0,
            "h" => 3600.0,
            _ => return None,
        };
        Some(number * per_unit)
    });
    let ns = seconds.map(|seconds| (seconds * 1e9).round());
    let ns = ns.filter(|ns| *ns < 1e18);
    ns.map(|ns| Duration::from_nanos(ns as u64))
        .ok_or_else(|| "write a time such as 500ms, 10s, 1.5min or 2h".to_owned())
}

/// Reads `500MB`, `2 GiB` and the like. Units count in powers of 1024.
pub fn parse_bytes(text: &str) -> Result<u64, String> {
    let bytes = quantity(text).and_then(|(number, unit)| {
        let prefix = unit.trim_end_matches('b').trim_end_matches('i');
        let power = ["", "k", "m", "g", "t"]
            .iter()
            .position(|it| *it == prefix)?;
        Some((number * 1024f64.powi(power as i32)) as u64)
    });
    bytes.ok_or_else(|| "write a size such as 500MB or 2GB".to_owned())
}

/// Reads a frame budget as nanoseconds: a rate such as `60` or `144Hz`, or a time such as `16.7ms`.
pub fn parse_budget(text: &str) -> Result<u64, String> {
    let ns = match quantity(text) {
        Some((rate, unit)) if matches!(unit.as_str(), "" | "hz" | "fps") => (1e9 / rate).round(),
        _ => parse_duration(text).map_or(0.0, |time| time.as_nanos() as f64),
    };
    match ns {
        1e3..=1e12 => Ok(ns as u64),
        _ => Err("write a rate such as 60 or 144Hz, or a time such as 16.7ms".to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_moves_up_to_the_next_unit() {
        let cases = [
            999,
            1000,
            9_996,
            999_499,
            999_500,
            16_666_667,
            3_600_000_000_000,
        ];
        let expected = [
            "999 ns", "1.00 µs", "10.0 µs", "999 µs", "1.00 ms", "16.7 ms", "3600 s",
        ];
        assert_eq!(cases.map(duration), expected);
        assert_eq!([1023, 3 << 19].map(bytes), ["1023 B", "1.50 MiB"]);
        assert_eq!([999, 1_002_003].map(count), ["999", "1,002,003"]);
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for text in ["1.5s", " 1500 MS ", "1.5", "0.025min"] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(1500)));
        }
        for text in [
            "",
            "-1s",
            "1,5s",
            "inf",
            "NaN",
            "3 days",
            "99999999999999999999h",
        ] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
        for text in ["50", "50 Hz", "50FPS", "20ms"] {
            assert_eq!(parse_budget(text), Ok(20_000_000));
        }
        assert!(parse_budget("0").is_err());
        assert_eq!(parse_bytes("1.5 MiB"), Ok(3 << 19));
    }

    #[test]
    fn escapes_cannot_reach_a_terminal() {
        assert_eq!(printable("é\x1b[2J\n\u{9b}"), "é\\u{1b}[2J\\n\\u{9b}");
    }
}
