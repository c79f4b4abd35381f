//! Values that both schedulers write the same way.

use std::time::Duration;

use crate::api::{Scalar, queue::Access, spell_duration};

pub(super) fn number(text: &str) -> Result<f64, String> {
    text.trim()
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
        .ok_or_else(|| format!("{:?} is not a number", text.trim()))
}

/// To six places, which also hides the error of scaling a fraction to a percentage.
pub(super) fn scalar(number: f64, suffix: &str) -> Scalar {
    let text = format!("{number:.6}");
    Scalar(
        format!(
            "{}{suffix}",
            text.trim_end_matches('0').trim_end_matches('.')
        )
        .into(),
    )
}

/// `None` for YARN's ways of saying "no limit".
pub(super) fn limit(count: i64) -> Option<i32> {
    i32::try_from(count)
        .ok()
        .filter(|count| (0..i32::MAX).contains(count))
}

pub(super) fn milliseconds(count: i64) -> String {
    spell_duration(Duration::from_millis(
        count.clamp(0, 999_999 * 3_600_000).unsigned_abs(),
    ))
}

/// `users groups`, each a list with commas. Also returns what looks like a mistake in it.
pub(super) fn access(text: &str) -> (Access, Option<String>) {
    // A value on a line of its own is laid out, not a list that starts with a space.
    let text = if text.contains('\n') && !text.trim().is_empty() {
        text.trim()
    } else {
        text
    };
    let (users, groups) = text.split_once(' ').unwrap_or((text, ""));
    let names = |list: &str| {
        list.split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect::<Vec<_>>()
    };
    let mut access = Access {
        users: names(users),
        groups: names(groups),
        namespaces: Vec::new(),
    };
    if users.trim() == "*" || groups.trim() == "*" {
        return (
            Access {
                users: vec!["*".into()],
                ..Access::default()
            },
            None,
        );
    }
    let odd = |name: &String| name.starts_with(['%', '~']) || name.starts_with("{{");
    let doubt = match access.users.extract_if(.., |name| odd(name)).next() {
        Some(name) => Some(format!(
            "{name:?} is no user's name, and is left out; for a proxy, see spec.cluster.proxyUsers"
        )),
        None if text.contains('\u{a0}') => Some(
            "it has a no-break space, which does not start the list of groups; type a plain one"
                .into(),
        ),
        None if users.ends_with(',') && !access.groups.is_empty() => Some(format!(
            "a space starts the list of groups, so YARN reads {} as groups, and so does this",
            access.groups.join(", ")
        )),
        None if access.groups.iter().any(|group| group.contains(' ')) => {
            Some("a group's name has a space in it; check for a stray one".into())
        }
        None => None,
    };
    access.users.retain(|name| !odd(name));
    (access, doubt)
}
