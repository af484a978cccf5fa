//! Columns that line up, and that fit a terminal by cutting the last one.

use anstyle::Effects;
use comfy_table::{Attribute, Color, ColumnConstraint, ContentArrangement, Row, Width, presets};

use super::style::{Tone, escape_to_one_line};

/// The last column is never cut to less than this.
const NARROWEST: u16 = 16;

pub(crate) struct Table {
    headings: Vec<&'static str>,
    rows: Vec<Vec<Cell>>,
}

pub(crate) struct Cell {
    pub(crate) tone: Tone,
    pub(crate) text: String,
}

/// What the place allows that a table is written to.
#[derive(Clone, Copy, Default)]
pub(crate) struct Layout {
    /// Whether the last column is cut to the width of a terminal.
    pub(crate) fits_terminal: bool,
    pub(crate) has_colour: bool,
}

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        Self::new(Tone::Plain, text.to_string())
    }
}

impl Table {
    pub(crate) fn new(headings: &[&'static str]) -> Self {
        Self { headings: headings.to_vec(), rows: Vec::new() }
    }

    pub(crate) fn row(&mut self, cells: impl IntoIterator<Item = Cell>) {
        self.rows.push(cells.into_iter().collect());
    }

    /// A column that is empty in every row is left out.
    pub(crate) fn render(self, layout: Layout) -> String {
        let is_used =
            |column| self.rows.iter().any(|row| row.get(column).is_some_and(|cell: &Cell| !cell.text.is_empty()));
        let used: Vec<_> = (0..self.headings.len()).map(is_used).collect();
        let headings = self.headings.iter().map(|heading| Cell::new(Tone::Faint, heading.to_uppercase())).collect();

        let mut table = comfy_table::Table::new();
        table.load_style(presets::NOTHING).set_truncation_indicator("…").style_text_only();
        for cells in std::iter::once(headings).chain(self.rows) {
            let mut row = Row::new();
            for (cell, _) in Vec::into_iter(cells).zip(&used).filter(|(_, is_used)| **is_used) {
                row.add_cell(cell.drawn(layout));
            }
            row.max_height(1);
            table.add_row(row);
        }
        if layout.has_colour {
            table.enforce_styling();
        }
        if layout.fits_terminal && table.width().is_some_and(|width| width > 0) {
            // No text holds this delimiter, so a long cell is cut at the edge and not at a word.
            table.set_content_arrangement(ContentArrangement::Dynamic).set_delimiter('\0');
        }
        let count = table.column_count();
        for column in table.column_iter_mut() {
            if column.index + 1 < count {
                column.set_padding((0, 2)).set_constraint(ColumnConstraint::ContentWidth);
            } else {
                column.set_padding((0, 0)).set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(NARROWEST)));
            }
        }
        table.trim_fmt() + "\n"
    }
}

impl Cell {
    pub(crate) fn new(tone: Tone, text: String) -> Self {
        Self { tone, text }
    }

    fn drawn(self, layout: Layout) -> comfy_table::Cell {
        let cell = comfy_table::Cell::new(escape_to_one_line(&self.text));
        let style = self.tone.style();
        match style.get_fg_color() {
            _ if !layout.has_colour => cell,
            Some(anstyle::Color::Ansi(named)) => cell.fg(Color::AnsiValue(named as u8)),
            _ if style.get_effects().contains(Effects::DIMMED) => cell.add_attribute(Attribute::Dim),
            _ if style.get_effects().contains(Effects::BOLD) => cell.add_attribute(Attribute::Bold),
            _ => cell,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_line_up_and_an_empty_column_is_left_out() {
        let mut table = Table::new(&["who", "none", "what"]);
        table.row(["배포팀".into(), "".into(), "two\nlines".into()]);
        table.row(["ops".into(), "".into(), "x".into()]);
        assert_eq!(table.render(Layout::default()), "WHO     WHAT\n배포팀  two lines\nops     x\n");
    }
}
