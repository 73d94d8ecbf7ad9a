//! Reads the text files that users hand to `csi-lab`, however their editor saved them.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

use crate::decide::objects::quantity::Bytes;

const LARGEST_FILE: u64 = 1 << 20;

/// The file's text, with no byte order mark and with `\n` between lines.
pub fn read(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "the file is larger than the limit of 1 MiB");
    let text = decode(bytes)?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn decode(bytes: Vec<u8>) -> Result<String> {
    match bytes[..] {
        [0xff, 0xfe, ..] | [1..=255, 0, ..] => decode_utf16(&bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=255, ..] => decode_utf16(&bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = good.split(|byte| *byte == b'\n').count();
            anyhow!("line {line}: the text is not UTF-8; save the file as UTF-8")
        }),
    }
}

fn decode_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String> {
    let (pairs, rest) = bytes.as_chunks();
    let text: Option<String> =
        char::decode_utf16(pairs.iter().copied().map(unit)).map(Result::ok).collect();
    text.filter(|_| rest.is_empty()).context("the text is broken UTF-16; save the file as UTF-8")
}

/// Parses YAML. An error is one line that says where the mistake is.
pub fn parse_yaml<T: DeserializeOwned>(text: &str) -> Result<T, serde_saphyr::Error> {
    serde_saphyr::from_str_with_options(text, serde_saphyr::options! { with_snippet: false })
}

/// The parser's terms, and what they mean to someone who is writing a file.
const PLAIN_WORDS: [(&str, &str); 8] = [
    ("string scalar", "a single value, not a list or a map,"),
    ("sequence start", "a list, such as [a, b],"),
    ("mapping start", "`key: value` pairs"),
    ("invalid boolean", "expected true or false"),
    ("null is not allowed here", "a value is missing"),
    ("duplicate mapping key", "duplicate key"),
    ("unknown field", "unknown key"),
    ("missing field", "missing key"),
];

/// Says what is wrong with `text`, and where.
pub fn explain(error: &serde_saphyr::Error, text: &str) -> String {
    let mistake = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    PLAIN_WORDS.iter().fold(mistake, |mistake, (term, words)| mistake.replace(term, words))
        + &hint(text)
}

/// An addition to a parse error, for a cause that cannot be seen in an editor.
pub fn hint(text: &str) -> String {
    let index = text.lines().position(|line| line.contains('\u{a0}'));
    let hint =
        |index| format!("; line {} has a no-break space, which is no space to YAML", index + 1);
    index.map(hint).unwrap_or_default()
}

/// Parses a Kubernetes quantity, such as `10Gi`, into bytes as CSI carries them.
pub fn parse_size(text: &str) -> Result<i64, String> {
    let bytes = text.parse().ok().and_then(Bytes::to_wire);
    bytes.ok_or_else(|| "expected a size such as 10Gi, below 8Ei".into())
}

pub fn parse_pair(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(key, _)| !key.is_empty());
    pair.map(|(key, value)| (key.into(), value.into())).ok_or("expected KEY=VALUE")
}
