//! Columns as kubectl prints them, within the terminal's width.

use std::ops::Range;

use clap::builder::styling::Style;
use comfy_table::{ColumnConstraint, Width, presets};

use super::console::{BOLD, Console, PLAIN, wrap};
use crate::text::printable;

/// With less room than this beside the columns, a remark goes below its row.
const NARROWEST_REMARK: u16 = 40;
const GAP: u16 = 3;
const INDENT: &str = "  ";

pub struct Row {
    pub style: Style,
    pub cells: Vec<String>,
    /// Free text, after the last column.
    pub remark: String,
}

pub struct Table<'a> {
    console: &'a Console,
    /// So far. Rows that follow later are no narrower.
    widths: Vec<u16>,
    /// Every row starts with its namespace, which is shown only if there can be several.
    hidden: usize,
}

/// Which of the optional parts a table has.
#[derive(Clone, Copy)]
pub struct Parts {
    pub namespaces: bool,
    pub headers: bool,
}

impl Row {
    pub fn new(style: Style, cells: impl IntoIterator<Item = String>) -> Self {
        Self { style, cells: cells.into_iter().collect(), remark: String::new() }
    }

    pub fn titles(titles: &[&str], remark: &str) -> Self {
        let cells = ["NAMESPACE"].iter().chain(titles).map(|&title| title.into());
        Self { remark: remark.into(), ..Self::new(BOLD, cells) }
    }
}

impl<'a> Table<'a> {
    /// Prints `titles` and `rows`, and stays ready to print more beneath them.
    pub fn print(
        console: &'a Console,
        parts: Parts,
        titles: Row,
        rows: impl IntoIterator<Item = Row>,
    ) -> Self {
        let mut table = Self { console, widths: Vec::new(), hidden: (!parts.namespaces).into() };
        let rows: Vec<_> = parts.headers.then_some(titles).into_iter().chain(rows).collect();
        table.append(&rows);
        table
    }

    pub fn append(&mut self, rows: &[Row]) {
        let lines = self.render(rows, self.console.width());
        self.console.lines(lines);
    }

    fn render(&mut self, rows: &[Row], width: Option<u16>) -> Vec<(Style, String)> {
        let needed = self.part(rows, 0..usize::MAX).column_max_content_widths();
        self.widths.resize(self.widths.len().max(needed.len()), 0);
        self.widths.iter_mut().zip(needed).for_each(|(old, new)| *old = new.max(*old));
        let gap = if self.bands(GAP, width).len() > 1 { GAP - 1 } else { GAP };
        let mut lines = vec![Vec::new(); rows.len()];
        for band in self.bands(gap, width) {
            let indent = if band.start == 0 { "" } else { INDENT };
            let mut table = self.part(rows, band.clone());
            for (column, content) in table.column_iter_mut().zip(&self.widths[band]) {
                let whole = Width::Fixed(content.saturating_add(gap));
                column.set_padding((0, gap)).set_constraint(ColumnConstraint::Absolute(whole));
            }
            for (of_row, line) in lines.iter_mut().zip(table.lines()) {
                of_row.push(format!("{indent}{line}"));
            }
        }
        rows.iter().zip(lines).flat_map(|(row, lines)| with_remark(row, lines, width)).collect()
    }

    fn part(&self, rows: &[Row], columns: Range<usize>) -> comfy_table::Table {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        for row in rows {
            let cells = row.cells.iter().skip(self.hidden + columns.start).take(columns.len());
            table.add_row(cells.map(|cell| printable(cell)));
        }
        table
    }

    /// The columns of each line of a row. A name that was cut in two could not be pasted, so
    /// columns that do not fit move to a further line.
    fn bands(&self, gap: u16, width: Option<u16>) -> Vec<Range<usize>> {
        let (mut bands, mut used) = (Vec::<Range<usize>>::new(), 0);
        for (column, content) in self.widths.iter().map(|&it| usize::from(it)).enumerate() {
            let fits = width.is_none_or(|width| used + content <= width.into());
            match bands.last_mut() {
                Some(band) if fits => band.end += 1,
                last => {
                    used = last.map_or(0, |_| INDENT.len());
                    bands.push(column..column + 1);
                }
            }
            used += content + usize::from(gap);
        }
        bands
    }
}

fn with_remark(row: &Row, mut lines: Vec<String>, width: Option<u16>) -> Vec<(Style, String)> {
    let used = lines.last().map_or(0, |line| textwrap::core::display_width(line));
    let room = width.map(|width| width.saturating_sub(used.try_into().unwrap_or(u16::MAX)));
    let mut below = Vec::new();
    if room.is_none_or(|room| room >= NARROWEST_REMARK) {
        let mut remark = wrap(&row.remark, room).into_iter();
        lines.last_mut().into_iter().for_each(|last| last.extend(remark.next()));
        below.extend(remark.map(|rest| format!("{:used$}{rest}", "")));
    } else if !row.remark.is_empty() && row.style != BOLD {
        below = wrap(&format!("{INDENT}{}", row.remark), width);
    }
    let lines = lines.into_iter().map(|line| (row.style, line.trim_end().into()));
    lines.chain(below.into_iter().map(|line| (PLAIN, line))).collect()
}

/// A dash keeps the columns countable for `awk`.
pub fn or_dash(text: Option<impl ToString>) -> String {
    text.map_or_else(|| "-".into(), |text| text.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_fits_any_terminal_and_breaks_no_word() {
        let console = Console::new(None);
        let remark = "InvalidArgument: platinum needs a volume of 100Gi or more, in this region";
        for name in ["db", "prometheus-kube-prometheus-stack-prometheus-db-prometheus-0"] {
            let cells = ["shop", name, "platinum", "Infeasible"].map(String::from);
            let rows = [Row { remark: remark.into(), ..Row::new(PLAIN, cells.clone()) }];
            let render = |width| {
                let mut table = Table { console: &console, widths: Vec::new(), hidden: 0 };
                table.render(&rows, width).into_iter().map(|(_, line)| line).collect::<Vec<_>>()
            };
            assert_eq!(render(None), [format!("{}   {remark}", cells.join("   "))]);
            for width in 64..200 {
                let lines = render(Some(width));
                assert!(lines.iter().all(|line| line.len() <= width.into()), "{width} {lines:#?}");
                let text = lines.join(" ");
                let words: Vec<_> = text.split_whitespace().collect();
                assert_eq!(words.join(" "), format!("{} {remark}", cells.join(" ")));
            }
        }
    }
}
