//! Columns as kubectl prints them.

use clap::builder::styling::Style;

use super::console::{BOLD, Console};
use crate::text::printable;

pub struct Cell(pub Style, pub String);

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(Style::new(), text.to_string())
    }
}

/// Every row starts with its namespace, which is shown only with `-A`.
pub struct Table<'a> {
    console: &'a Console,
    hidden: usize,
    widths: Vec<usize>,
}

impl<'a> Table<'a> {
    const GAP: usize = 3;

    /// Prints the heading and `rows`, and stays ready to print more beneath them.
    pub fn print(
        console: &'a Console,
        all_namespaces: bool,
        titles: &[&str],
        rows: impl IntoIterator<Item = Vec<Cell>>,
    ) -> Self {
        let heading = ["NAMESPACE"].iter().chain(titles).map(|&title| Cell(BOLD, title.into()));
        let rows: Vec<Vec<Cell>> = std::iter::once(heading.collect()).chain(rows).collect();
        let hidden = usize::from(!all_namespaces);
        let mut table = Self { console, hidden, widths: vec![0; titles.len() + 1] };
        rows.iter().for_each(|row| table.widen(row));
        console.write(&rows.iter().map(|row| table.render(row)).collect::<String>());
        table
    }

    pub fn append(&mut self, row: &[Cell]) {
        self.widen(row);
        self.console.write(&self.render(row));
    }

    fn widen(&mut self, row: &[Cell]) {
        for (width, cell) in self.widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }

    fn render(&self, row: &[Cell]) -> String {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&self.widths).skip(self.hidden) {
            line += &self.console.paint(cell.0, &cell.1);
            line += &" ".repeat(width + Self::GAP - cell.width());
        }
        format!("{}\n", line.trim_end())
    }
}

impl Cell {
    /// A dash keeps the columns countable for `awk`.
    pub fn or_dash(text: Option<impl ToString>) -> Self {
        text.map_or_else(|| "-".into(), Self::from)
    }

    fn width(&self) -> usize {
        printable(&self.1).chars().count()
    }
}
