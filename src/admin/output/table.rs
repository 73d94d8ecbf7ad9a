//! Columns as kubectl prints them, within the terminal's width.

use clap::builder::styling::Style;
use comfy_table::{ColumnConstraint, ContentArrangement, Width, presets};

use super::console::{BOLD, Console, PLAIN, wrap};
use crate::text::printable;

/// With less room than this beside the columns, a remark goes below its row.
const NARROWEST_REMARK: u16 = 40;
/// Starts the first line of each row in the layout, so that rows can be told apart after wrapping.
const ROW_MARK: &str = "|";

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
        let mut laid_out = rows.iter().map(|row| (row, Vec::new())).collect::<Vec<_>>();
        let mut index = 0;
        for line in self.layout(rows, width).lines() {
            index += usize::from(line.starts_with(ROW_MARK));
            let lines = index.checked_sub(1).and_then(|index| laid_out.get_mut(index));
            lines.into_iter().for_each(|(_, lines)| lines.push(line[ROW_MARK.len()..].to_owned()));
        }
        laid_out.into_iter().flat_map(|(row, lines)| with_remark(row, lines, width)).collect()
    }

    fn layout(&mut self, rows: &[Row], width: Option<u16>) -> comfy_table::Table {
        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING);
        for row in rows {
            let cells = row.cells.iter().skip(self.hidden).map(|cell| printable(cell));
            table.add_row(std::iter::once(ROW_MARK.into()).chain(cells));
        }
        let needed = table.column_max_content_widths();
        self.widths.resize(self.widths.len().max(needed.len()), 0);
        self.widths.iter_mut().zip(needed).for_each(|(old, new)| *old = new.max(*old));
        let total = |gap| self.widths.iter().skip(1).map(|it| u32::from(*it) + gap).sum::<u32>();
        let fits = |gap| width.is_none_or(|width| total(gap) - gap <= width.into());
        let gap = if self.widths.len() < 2 || fits(3) { 3 } else { 2 };
        let narrow = width.filter(|_| gap == 2 && !fits(2));
        for (column, content) in table.column_iter_mut().zip(&self.widths) {
            let gap = if column.index == 0 { 0 } else { gap as u16 };
            column.set_padding((0, gap));
            if narrow.is_none() {
                let whole = Width::Fixed(content.saturating_add(gap));
                column.set_constraint(ColumnConstraint::Absolute(whole));
            }
        }
        if let Some(width) = narrow {
            // The mark and the last gap are never printed.
            table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width + 3);
        }
        table
    }
}

fn with_remark(row: &Row, mut lines: Vec<String>, width: Option<u16>) -> Vec<(Style, String)> {
    let used = lines.first().map_or(0, |line| textwrap::core::display_width(line));
    let room = width.map(|width| width.saturating_sub(used.try_into().unwrap_or(u16::MAX)));
    let mut below = Vec::new();
    if room.is_none_or(|room| room >= NARROWEST_REMARK) {
        let mut remark = wrap(&row.remark, room).into_iter();
        lines.iter_mut().take(1).for_each(|first| first.extend(remark.next()));
        below.extend(remark.map(|rest| format!("{:used$}{rest}", "")));
    } else if !row.remark.is_empty() && row.style != BOLD {
        below = wrap(&format!("  {}", row.remark), width);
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
    fn a_table_fits_any_terminal_and_loses_no_text() {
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
            for width in 40..200 {
                let lines = render(Some(width));
                assert!(lines.iter().all(|line| line.len() <= width.into()), "{width} {lines:#?}");
                let text = lines.join(" ");
                let words: Vec<_> = text.split_whitespace().collect();
                assert!(remark.split(' ').all(|word| words.contains(&word)), "{lines:#?}");
                assert_eq!(words.concat().len(), (cells.concat() + remark).replace(' ', "").len());
            }
        }
    }
}
