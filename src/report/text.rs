//! Text for terminals.

use std::{io::Write, time::Duration};

use tabwriter::TabWriter;

/// Spells out whatever could move the cursor or reorder a line, so that a name is only ever text.
pub fn clean(text: &str) -> String {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().fold(String::new(), |mut cleaned, c| {
        if acts(c) {
            cleaned.extend(c.escape_default());
        } else {
            cleaned.push(c);
        }
        cleaned
    })
}

/// Aligned columns, as kubectl prints them.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut writer = TabWriter::new(Vec::new()).padding(3).minwidth(0);
    for row in rows {
        writeln!(
            writer,
            "{}",
            row.iter()
                .map(|cell| clean(cell))
                .collect::<Vec<_>>()
                .join("\t")
        )
        .ok();
    }
    let text = String::from_utf8(writer.into_inner().unwrap_or_default()).unwrap_or_default();
    text.lines()
        .flat_map(|line| [line.trim_end(), "\n"])
        .collect()
}

pub fn age(span: Duration) -> String {
    match span.as_secs() {
        seconds @ 0..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
