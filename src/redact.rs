//! Takes secret values out of text that a driver wrote.

use std::collections::BTreeMap;

/// Replaces each value with `***`: as it is, as a quoted string shows it, and line by line.
pub fn redact(text: &str, secrets: &BTreeMap<String, String>) -> String {
    let mut hidden = vec![false; text.len()];
    for spelling in secrets.values().flat_map(|value| spellings(value)) {
        for (start, found) in text.match_indices(&spelling) {
            hidden[start..start + found.len()].fill(true);
        }
    }
    let mut shown = String::with_capacity(text.len());
    for (index, character) in text.char_indices() {
        if !hidden[index] {
            shown.push(character);
        } else if index == 0 || !hidden[index - 1] {
            shown.push_str("***");
        }
    }
    shown
}

fn spellings(value: &str) -> Vec<String> {
    let json = serde_json::Value::from(value).to_string();
    let quoted = &json[1..json.len() - 1];
    let quoted_by_go =
        quoted.replace('<', "\\u003c").replace('>', "\\u003e").replace('&', "\\u0026");
    let in_url = form_urlencoded::byte_serialize(value.as_bytes()).collect();
    let lines = value.lines().map(|line| line.trim().to_owned());
    lines.chain([value.to_owned(), quoted.to_owned(), quoted_by_go, in_url]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_value_is_hidden() {
        let values = [("a", "pa\"ss&é"), ("b", "one\ntwo\n"), ("c", "two-more"), ("d", "")];
        let secrets = values.map(|(key, value)| (key.into(), value.into())).into();
        let text = r#"pa"ss&é, pa\"ss&é, pa\"ss\u0026é, pa%22ss%26%C3%A9, one, two-more."#;
        assert_eq!(redact(text, &secrets), "***, ***, ***, ***, ***, ***.");
    }
}
