//! Numbers, times and lists, as people read them.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use crate::decide::objects::quantity::Bytes;

const MOST_LISTED: usize = 8;

/// "1 claim", "2 claims".
pub fn claims(count: usize) -> String {
    format!("{count} claim{}", if count == 1 { "" } else { "s" })
}

/// A length of time as kubectl shows ages, in two units at most.
pub fn span(length: Duration) -> String {
    let seconds = length.as_secs();
    let (minutes, hours) = (seconds / 60, seconds / 3600);
    match seconds {
        0..120 => format!("{seconds}s"),
        120..600 if !seconds.is_multiple_of(60) => format!("{minutes}m{}s", seconds % 60),
        _ if hours < 3 => format!("{minutes}m"),
        _ if hours < 48 => format!("{hours}h"),
        _ => format!("{}d", hours / 24),
    }
}

/// A quantity that reads back as exactly these bytes, in the shortest of `100Gi`, `100G` and `2.2Gi`.
pub fn size(bytes: Bytes) -> String {
    let decimal = [(12, "T"), (9, "G"), (6, "M")].into_iter().find_map(|(power, suffix)| {
        let unit = 10_u64.pow(power);
        bytes.0.is_multiple_of(unit).then(|| format!("{}{suffix}", bytes.0 / unit))
    });
    let fraction = in_tenths(bytes);
    let is_odd = !bytes.0.is_multiple_of(1024) && fraction.parse() == Ok(bytes);
    let others = decimal.into_iter().chain(is_odd.then_some(fraction));
    others.fold(bytes.to_string(), |best, it| if it.len() < best.len() { it } else { best })
}

/// A size that people read and do not paste: `12Gi`, or `8.6Gi` in place of `9045490Ki`.
pub fn short_size(bytes: Bytes) -> String {
    let exact = size(bytes);
    if exact.len() <= "1023Gi".len() { exact } else { in_tenths(bytes) }
}

/// The size, rounded to a tenth of the largest unit that fits.
fn in_tenths(bytes: Bytes) -> String {
    let units = [(50, "Pi"), (40, "Ti"), (30, "Gi"), (20, "Mi")];
    let (shift, suffix) =
        units.into_iter().find(|(shift, _)| bytes.0 >> shift > 0).unwrap_or((10, "Ki"));
    let tenths = (u128::from(bytes.0) * 10 + (1 << (shift - 1))) >> shift;
    format!("{}.{}{suffix}", tenths / 10, tenths % 10)
}

/// "a, b, c", and a count in place of the end of a long list.
pub fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    let mut items = items.into_iter();
    let first: Vec<_> = items.by_ref().take(MOST_LISTED).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        rest => format!("{} and {rest} more", first.join(", ")),
    }
}

/// "2 arrived, 1 failed".
pub fn tally(items: impl IntoIterator<Item = impl Display + Ord>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_default() += 1);
    let counts: Vec<_> = counts.iter().map(|(item, count)| format!("{count} {item}")).collect();
    counts.join(", ")
}

/// The one among `known` that `typed` is most likely a slip for.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let most_edits = if typed.len() < 6 { 1 } else { 2 };
    let edits = known.into_iter().map(|word| (strsim::damerau_levenshtein(typed, word), word));
    edits.filter(|(edits, _)| *edits <= most_edits).min().map(|(_, word)| word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_exact_and_short() {
        for text in ["0", "100Gi", "100G", "1536Mi", "2T", "1073741825", "1500M", "2.2Gi"] {
            assert_eq!(size(text.parse().unwrap()), text);
        }
        let rough = ["9045490Ki", "1536Mi", "100G"].map(|it| short_size(it.parse().unwrap()));
        assert_eq!(rough, ["8.6Gi", "1536Mi", "100G"]);
    }

    #[test]
    fn a_tally_leaves_out_no_kind() {
        let tally = tally(('a'..='j').chain(['j']));
        assert_eq!(tally, "1 a, 1 b, 1 c, 1 d, 1 e, 1 f, 1 g, 1 h, 1 i, 2 j");
    }

    #[test]
    fn only_a_near_word_is_suggested() {
        let classes = ["gold", "silver", "bronze"];
        let near = ["glod", "sliver", "bronse", "tin"].map(|typed| nearest(typed, classes));
        assert_eq!(near, [Some("gold"), Some("silver"), Some("bronze"), None]);
    }
}
