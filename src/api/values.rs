//! Single values in objects: amounts, durations, times and UIDs.

use std::{collections::BTreeMap, fmt, time::Duration};

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp},
};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    Name,
    resources::{Amounts, Quantity, Resource},
    time::Time,
};

/// An amount as it was typed, quoted or not. Reading one never fails, so that its meaning can be
/// judged, and a mistake reported, field by field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Value", into = "Value")]
pub struct Scalar(pub Name);

impl From<Value> for Scalar {
    fn from(value: Value) -> Self {
        Scalar(match value {
            Value::String(text) => text.into(),
            // JSON would spell a small one with an exponent.
            Value::Number(number) if number.is_f64() => {
                number.as_f64().unwrap_or_default().to_string().into()
            }
            other => other.to_string().into(),
        })
    }
}

impl From<Scalar> for Value {
    fn from(Scalar(text): Scalar) -> Value {
        text.parse()
            .map_or_else(|_| text.as_str().into(), Value::Number)
    }
}

impl<T: AsRef<str>> From<&T> for Scalar {
    fn from(text: &T) -> Self {
        Scalar(text.as_ref().into())
    }
}

pub type Quantities = BTreeMap<String, Scalar>;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{field}: {value:?} {problem}")]
pub struct FieldError {
    pub field: String,
    pub value: String,
    pub problem: String,
}

impl FieldError {
    pub fn new(
        field: impl fmt::Display,
        value: impl fmt::Display,
        problem: impl fmt::Display,
    ) -> Self {
        let value = value.to_string().chars().take(64).collect();
        FieldError {
            field: field.to_string(),
            value,
            problem: problem.to_string(),
        }
    }
}

impl Scalar {
    pub(super) fn amount(
        &self,
        field: impl fmt::Display,
        resource: &Resource,
    ) -> Result<u64, FieldError> {
        Quantity::bounded(&self.0)
            .map(|quantity| resource.amount(quantity))
            .map_err(|error| FieldError::new(field, &self.0, error))
    }
}

/// Zeros are kept: as a limit, zero is not the same as nothing.
pub(super) fn limits(
    field: &str,
    quantities: &Quantities,
) -> Result<BTreeMap<Resource, u64>, FieldError> {
    let each = quantities.iter().map(|(name, value)| {
        let resource = Resource::from(name.as_str());
        let amount = value.amount(format_args!("{field}.{name}"), &resource)?;
        Ok((resource, amount))
    });
    each.collect()
}

pub fn amounts(field: &str, quantities: &Quantities) -> Result<Amounts, FieldError> {
    limits(field, quantities).map(Amounts::from)
}

pub fn spell(amounts: &Amounts) -> BTreeMap<String, String> {
    amounts
        .iter()
        .map(|(resource, amount)| (resource.to_string(), resource.spell(amount)))
        .collect()
}

pub(super) fn duration(field: &str, text: Option<&String>) -> Result<Option<Duration>, FieldError> {
    text.map(|text| parse_duration(text).map_err(|problem| FieldError::new(field, text, problem)))
        .transpose()
}

pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let span = text
        .parse::<Span>()
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    span.and_then(Duration::try_from)
        .map_err(|_| "is not a duration such as 30s, 1h30m or 7d")
}

pub fn spell_duration(duration: Duration) -> String {
    format!(
        "{:#}",
        SignedDuration::try_from(duration).unwrap_or(SignedDuration::MAX)
    )
    .replace(' ', "")
}

pub fn to_time(timestamp: Timestamp) -> Time {
    Time(timestamp.as_microsecond().try_into().unwrap_or(0))
}

pub fn from_time(time: Time) -> Timestamp {
    time.0
        .try_into()
        .ok()
        .and_then(|micros| Timestamp::from_microsecond(micros).ok())
        .unwrap_or(Timestamp::MAX)
}

/// The API server gives every object a UUID.
pub fn id_of(metadata: &ObjectMeta) -> u128 {
    parse_uid(metadata.uid.as_deref().unwrap_or_default())
}

pub fn parse_uid(uid: &str) -> u128 {
    uid.chars()
        .filter_map(|digit| digit.to_digit(16))
        .fold(0, |id, digit| id << 4 | u128::from(digit))
}

pub fn uid_of(id: u128) -> String {
    let hex = format!("{id:032x}");
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}
