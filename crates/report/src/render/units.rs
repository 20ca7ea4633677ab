//! Numbers as people read them: three significant digits and a unit.

use crate::recording::Unit;

/// Three significant digits, but never fewer than the whole part has.
pub fn digits(number: f64) -> String {
    let places = match number.abs() {
        0.0 | 99.95.. => 0,
        9.995.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{number:.places$}")
}

/// The divisor and name of the unit that suits `nanoseconds`.
pub(crate) fn time_unit(nanoseconds: f64) -> (f64, &'static str) {
    match nanoseconds {
        999.5e6.. => (1e9, "s"),
        999.5e3.. => (1e6, "ms"),
        999.5.. => (1e3, "µs"),
        _ => (1.0, "ns"),
    }
}

pub fn time(nanoseconds: f64) -> String {
    let (scale, unit) = time_unit(nanoseconds);
    format!("{} {unit}", digits(nanoseconds / scale))
}

/// For a tick on an axis.
pub(crate) fn round_time(nanoseconds: f64) -> String {
    let (scale, unit) = time_unit(nanoseconds);
    match (nanoseconds / scale * 1000.0).round() / 1000.0 {
        0.0 => "0".into(),
        number => format!("{number} {unit}"),
    }
}

pub(crate) fn time_range((low, high): (f64, f64)) -> String {
    let (scale, unit) = time_unit(high);
    format!("{}–{} {unit}", digits(low / scale), digits(high / scale))
}

/// Decimal units for a size that is round in them, otherwise binary ones.
pub fn size(bytes: f64) -> String {
    let decimal =
        bytes % 1000.0 == 0.0 && (bytes % 1024.0 != 0.0 || bytes % 1e6 == 0.0);
    let (step, units) = match decimal {
        true => (1000f64, ["B", "KB", "MB", "GB", "TB"]),
        false => (1024f64, ["B", "KiB", "MiB", "GiB", "TiB"]),
    };
    let power = (0..5).rfind(|&power| bytes >= step.powi(power)).unwrap_or(0);
    let number = bytes / step.powi(power);
    let number =
        if number.fract() == 0.0 { number.to_string() } else { digits(number) };
    format!("{number} {}", units[power as usize])
}

pub fn bandwidth(bytes_per_second: f64) -> String {
    format!("{} GB/s", digits(bytes_per_second / 1e9))
}

pub fn ratio(ratio: f64) -> String {
    format!("{}×", digits(ratio))
}

pub fn percent(fraction: f64) -> String {
    let places = usize::from(fraction > 0.0 && fraction < 0.095);
    format!("{:.places$}%", fraction * 100.0)
}

pub fn count(count: f64) -> String {
    if count.fract() != 0.0 {
        return digits(count);
    }
    let plain = format!("{count:.0}");
    let groups = plain.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

pub fn quantity(value: f64, unit: Unit) -> String {
    match unit {
        Unit::Bytes => size(value),
        Unit::BytesPerSecond => bandwidth(value),
        Unit::Count => count(value),
        Unit::Fraction => percent(value),
        Unit::Nanoseconds => time(value),
        Unit::Ratio => ratio(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_never_shows_a_fourth_digit() {
        assert_eq!(time(999_700.0), "1.00 ms");
        assert_eq!(time(99_960.0), "100 µs");
        assert_eq!(time(9_996.0), "10.0 µs");
        assert_eq!(time(0.0), "0 ns");
    }

    #[test]
    fn a_tick_is_labelled_with_its_own_value() {
        let ticks = [0.0, 5e5, 1e6, 1.5e6, 1e8];
        assert_eq!(ticks.map(round_time), ["0", "500 µs", "1 ms", "1.5 ms", "100 ms"]);
    }

    #[test]
    fn sizes_keep_the_unit_they_were_chosen_in() {
        let sizes =
            [0.0, 64.0, 4000.0, 4096.0, 4e6, 4e9, 20.0 * 1048576.0, 2_500_001.0];
        let expected =
            ["0 B", "64 B", "4 KB", "4 KiB", "4 MB", "4 GB", "20 MiB", "2.38 MiB"];
        assert_eq!(sizes.map(size), expected);
        assert_eq!(count(1_234_567.0), "1,234,567");
    }
}
