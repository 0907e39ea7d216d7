//! Lines and tables that fit a width. All text from the target passes through here.

use crossterm::style::{ContentStyle, StyledContent, Stylize};
use stackbraid_profile::text::{padded, printable};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub type Span = StyledContent<String>;
pub type Line = Vec<Span>;

const GAP: usize = 2;
/// A column of text is not squeezed below this.
const NARROWEST: usize = 12;

pub fn span(text: impl AsRef<str>) -> Span {
    ContentStyle::new().apply(printable(text.as_ref()).into_owned())
}

pub fn plain(line: &Line) -> String {
    line.iter().map(|span| span.content().as_str()).collect::<String>().trim_end().to_owned()
}

fn take_columns(characters: impl Iterator<Item = char>, width: usize) -> Vec<char> {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    characters.take_while(fits).collect()
}

/// Which end of a text that is too long is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Keep {
    Start,
    End,
}

fn shortened(text: &str, width: usize, keep: Keep) -> String {
    match keep {
        _ if text.width() <= width => text.to_owned(),
        _ if width == 0 => String::new(),
        Keep::Start => take_columns(text.chars(), width - 1).into_iter().chain(['…']).collect(),
        Keep::End => {
            take_columns(text.chars().rev(), width - 1).into_iter().chain(['…']).rev().collect()
        }
    }
}

pub fn clipped(line: Line, mut width: usize) -> Line {
    let clip = |span: Span| {
        let text = shortened(span.content(), width, Keep::Start);
        width = width.saturating_sub(span.content().width());
        span.style().apply(text)
    };
    line.into_iter().map(clip).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Column {
    /// Aligned to the right, and never shortened.
    Number,
    /// Gives way when the table is too wide.
    Text(Keep),
    /// The same, but left out where the others would have to give way much.
    Extra(Keep),
}

pub struct Table {
    pub columns: Vec<(&'static str, Column)>,
    pub rows: Vec<Vec<Span>>,
}

impl Table {
    /// The widest columns of text give way first.
    fn widths(&self, width: usize) -> Vec<usize> {
        let natural = |(index, (title, column)): (usize, &(&str, Column))| match column {
            Column::Extra(_) if width < 110 => 0,
            _ => self
                .rows
                .iter()
                .map(|row| row[index].content().width())
                .fold(title.width(), usize::max)
                .min(width),
        };
        let mut widths: Vec<_> = self.columns.iter().enumerate().map(natural).collect();
        while widths.iter().filter(|&&width| width > 0).map(|width| width + GAP).sum::<usize>()
            > width + GAP
        {
            let texts = widths
                .iter_mut()
                .zip(&self.columns)
                .filter(|(_, (_, column))| *column != Column::Number);
            match texts.map(|(width, _)| width).max() {
                Some(widest) if *widest > NARROWEST => *widest -= 1,
                _ => break,
            }
        }
        widths
    }

    pub fn lines(self, width: usize) -> Vec<Line> {
        let widths = self.widths(width);
        let lay_out = |cells: Vec<Span>| -> Line {
            let shown =
                cells.into_iter().zip(&self.columns).zip(&widths).filter(|(_, width)| **width > 0);
            let fit = |((cell, (_, column)), &width): ((Span, &(&str, Column)), &usize)| {
                let spaces = |text: &str| " ".repeat(width.saturating_sub(text.width()));
                let text = match *column {
                    Column::Number => spaces(cell.content()) + cell.content(),
                    Column::Text(keep) | Column::Extra(keep) => {
                        let text = shortened(cell.content(), width, keep);
                        format!("{text}{}", spaces(&text))
                    }
                };
                cell.style().apply(text + &" ".repeat(GAP))
            };
            shown.map(fit).collect()
        };
        let heading = plain(&lay_out(self.columns.iter().map(|(title, _)| span(title)).collect()));
        let heading = span(padded(&heading, width)).reverse();
        let rows = self.rows.into_iter().map(|row| {
            let mut line = lay_out(row);
            let last =
                line.pop().map(|last| last.style().apply(last.content().trim_end().to_owned()));
            line.extend(last);
            line
        });
        [vec![heading]].into_iter().chain(rows).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_fits_its_width_by_columns_and_names_stay_text() {
        let columns = vec![
            ("N", Column::Number),
            ("NAME", Column::Text(Keep::End)),
            ("AT", Column::Text(Keep::Start)),
        ];
        let rows = vec![
            vec![span("100"), span("とても長い名前のクラス#呼ぶ"), span("a")],
            vec![span("1"), span("\x1b[2J"), span("one two three four five")],
        ];
        let lines: Vec<_> = Table { columns, rows }.lines(33).iter().map(plain).collect();
        assert_eq!(
            lines,
            [
                "  N  NAME           AT",
                "100  …クラス#呼ぶ   a",
                r"  1  \u{1b}[2J      one two thre…"
            ]
        );
    }
}
