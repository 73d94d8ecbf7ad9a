//! All that is printed passes through here, so that nothing but text reaches a terminal.

use std::cell::RefCell;
use std::fmt::Write as _;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};
use serde_json::Value;

use super::cli::Format;
use crate::text::printable;

/// Raised only if a field is removed or changes its meaning.
const JSON_VERSION: u32 = 1;

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BUSY: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

pub struct Console {
    format: Option<Format>,
    colour: bool,
    notes: RefCell<Vec<String>>,
    failure: RefCell<Option<io::Error>>,
}

impl Console {
    pub fn new(format: Option<Format>) -> Self {
        let colour = io::stdout().is_terminal()
            && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && std::env::var_os("TERM").is_none_or(|terminal| terminal != "dumb");
        Self { format, colour, notes: RefCell::default(), failure: RefCell::default() }
    }

    pub fn is_json(&self) -> bool {
        self.format == Some(Format::Json)
    }

    pub fn is_wide(&self) -> bool {
        self.format == Some(Format::Wide)
    }

    /// `text` made printable, in `style` where colour is wanted.
    pub fn paint(&self, style: Style, text: &str) -> String {
        let style = if self.colour { style } else { Style::new() };
        format!("{style}{}{style:#}", printable(text))
    }

    /// For text that is printable already. A failure does not stop the work; see [`Self::finish`].
    pub fn write(&self, text: &str) {
        if !self.is_closed() {
            *self.failure.borrow_mut() = io::stdout().write_all(text.as_bytes()).err();
        }
    }

    /// A line for people. It moves to stderr when stdout carries JSON.
    pub fn line(&self, text: &str) {
        self.styled(Style::new(), text);
    }

    pub fn styled(&self, style: Style, text: &str) {
        if self.is_json() {
            self.aside(text)
        } else {
            self.write(&(self.paint(style, text) + "\n"))
        }
    }

    pub fn aside(&self, text: &str) {
        _ = writeln!(io::stderr(), "{}", printable(text));
    }

    /// Says, once, what the answer lacks or should be read with.
    pub fn note(&self, text: String) {
        if !self.notes.borrow().contains(&text) {
            self.aside(&format!("note: {text}"));
            self.notes.borrow_mut().push(text);
        }
    }

    /// A command's whole answer, with the notes so far.
    pub fn json(&self, mut answer: Value) {
        answer["version"] = JSON_VERSION.into();
        answer["notes"] = self.notes.borrow().clone().into();
        self.write(&escaped(&format!("{answer:#}\n")));
    }

    pub fn json_line(&self, mut event: Value) {
        event["version"] = JSON_VERSION.into();
        self.write(&escaped(&format!("{event}\n")));
    }

    pub fn is_closed(&self) -> bool {
        self.failure.borrow().is_some()
    }

    /// A reader that has had enough is no error, but a full disk is.
    pub fn finish(&self) -> Result<()> {
        let failure = self.failure.take().filter(|error| error.kind() != ErrorKind::BrokenPipe);
        failure.map_or(Ok(()), Err).context("cannot write the output")
    }
}

/// JSON lets DEL, the C1 controls and changes of direction stand as they are. Terminals obey them.
fn escaped(json: &str) -> String {
    let mut plain = String::with_capacity(json.len());
    for character in json.chars() {
        if character > '~' && printable(character.encode_utf8(&mut [0; 4])).is_ascii() {
            _ = write!(plain, "\\u{:04x}", u32::from(character));
        } else {
            plain.push(character);
        }
    }
    plain
}

/// "1 claim", "2 claims".
pub fn claims(count: usize) -> String {
    format!("{count} claim{}", if count == 1 { "" } else { "s" })
}

/// To two units at most, as kubectl shows ages.
pub fn span(length: std::time::Duration) -> String {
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
