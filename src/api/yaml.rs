//! Reading and writing YAML. No other module touches the YAML library.

use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct Error(#[from] serde_yaml::Error);

/// Every object in a stream of documents, with the items of lists taken out of them.
pub fn objects(text: &str) -> Result<Vec<Value>, Error> {
    let mut objects = Vec::new();
    for document in serde_yaml::Deserializer::from_str(text) {
        let mut document = serde_yaml::Value::deserialize(document)?;
        document.apply_merge()?;
        let mut object: Value = serde_yaml::from_value(string_keys(document))?;
        match object.get_mut("items").map(Value::take) {
            Some(Value::Array(items)) => objects.extend(items),
            _ if object.is_null() => {}
            _ => objects.push(object),
        }
    }
    Ok(objects)
}

/// As in kubectl, a user called `1001` is a fine key.
fn string_keys(value: serde_yaml::Value) -> serde_yaml::Value {
    use serde_yaml::Value::{Mapping, Number, Sequence, String};
    match value {
        Mapping(fields) => {
            let key = |key| {
                if let Number(number) = key {
                    String(number.to_string())
                } else {
                    key
                }
            };
            Mapping(
                fields
                    .into_iter()
                    .map(|(name, value)| (key(name), string_keys(value)))
                    .collect(),
            )
        }
        Sequence(items) => Sequence(items.into_iter().map(string_keys).collect()),
        other => other,
    }
}

/// Fields keep the order in which `value` gives them.
pub fn write(value: &impl serde::Serialize) -> Result<String, Error> {
    // The library writes YAML 1.2 and Kubernetes reads 1.1, where more bare words are booleans or
    // numbers.
    let misread = |word: &str| {
        ["y", "n", "yes", "no", "on", "off"].contains(&word.to_lowercase().as_str())
            || (word.contains('_') && word.replace('_', "").parse::<f64>().is_ok())
    };
    let quote = |word: &str| {
        if misread(word) {
            format!("'{word}'")
        } else {
            word.to_owned()
        }
    };
    let mut text = String::new();
    let mut block_indent = None;
    for line in serde_yaml::to_string(value)?.lines() {
        let (indent, rest) = line.split_at(line.len() - line.trim_start_matches([' ', '-']).len());
        block_indent = block_indent
            .filter(|outer| line.is_empty() || line.len() - line.trim_start().len() > *outer);
        text += indent;
        let quoted = match rest
            .split_once(": ")
            .or(rest.strip_suffix(':').map(|key| (key, "")))
        {
            _ if block_indent.is_some() => rest.to_owned(),
            Some((key, "")) => quote(key) + ":",
            Some((key, value)) => format!("{}: {}", quote(key), quote(value)),
            None => quote(rest),
        };
        text.extend([&quoted, "\n"]);
        if block_indent.is_none()
            && rest
                .rsplit(' ')
                .next()
                .is_some_and(|last| last.starts_with('|') && last.len() <= 3)
        {
            block_indent = Some(if rest.starts_with('|') {
                indent.len().saturating_sub(2)
            } else {
                indent.len()
            });
        }
    }
    Ok(text)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn words_that_kubernetes_would_misread_are_quoted() {
        let value =
            json!({"a": "no", "b": ["On", "1_000", "note"], "c": "x\nno\ny: n", "y": {"d": 1}});
        let text = write(&value).unwrap();
        assert_eq!(
            text,
            "a: 'no'\nb:\n- 'On'\n- '1_000'\n- note\nc: |-\n  x\n  no\n  y: n\n'y':\n  d: 1\n"
        );
        assert_eq!(objects(&text).unwrap(), [value]);
    }
}
