//! Queue paths, such as `root.eng.ml`.

use crate::Name;

pub const ROOT: &str = "root";
pub const DEFAULT: &str = "root.default";
/// Levels in a path, root included.
pub const MAX_DEPTH: usize = 16;
const MAX_SEGMENT: usize = 63;
const MAX_LENGTH: usize = 253;

pub fn parent(path: &str) -> Option<&str> {
    path.rsplit_once('.').map(|(parent, _)| parent)
}

pub fn leaf(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(_, leaf)| leaf)
}

pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Whether a Queue object can have this name.
pub fn is_valid(path: &str) -> bool {
    is_within(path, ROOT)
        && path.len() <= MAX_LENGTH
        && path.split('.').count() <= MAX_DEPTH
        && path.split('.').all(is_legal)
}

/// `text` as one level of a path. Text that has to change gains a hash of itself, so that two never
/// collide.
pub fn segment(text: &str) -> Name {
    if is_legal(text) {
        return text.into();
    }
    // FNV-1a, written out because the result is stored in object names and so must never change.
    let hash = text.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    format!("{}-{:08x}", plain(text), (hash ^ hash >> 32) & 0xffff_ffff).into()
}

/// The nearest legal spelling of `text`, with room left for a suffix.
pub fn plain(text: &str) -> String {
    let words: Vec<_> = text
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    let mut plain = words.join("-").to_ascii_lowercase();
    plain.truncate(MAX_SEGMENT - 9);
    if plain.is_empty() {
        "q".into()
    } else {
        plain.trim_end_matches('-').into()
    }
}

pub fn is_legal(segment: &str) -> bool {
    (1..=MAX_SEGMENT).contains(&segment.len())
        && segment
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        && !segment.starts_with('-')
        && !segment.ends_with('-')
}
