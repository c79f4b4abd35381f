//! Exact parsing of Kubernetes quantities and of plain decimals.

use std::{fmt, str::FromStr};

use super::{Ratio, amounts::narrow};

/// A Kubernetes quantity in thousandths, rounded up as the API server does. It saturates: pods may
/// hold `1e30`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(pub u128);

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum QuantityError {
    #[error("is not a quantity such as 4, 500m or 64Gi")]
    Malformed,
    #[error("is negative")]
    Negative,
    #[error("is too large: the most is 8Ei")]
    TooLarge,
}

impl Quantity {
    /// Parses a setting, where an absurd value is a mistake to report rather than a fact to live
    /// with.
    pub fn bounded(text: &str) -> Result<Self, QuantityError> {
        let quantity: Quantity = text.parse()?;
        if quantity.0 > 1000 << 63 {
            Err(QuantityError::TooLarge)
        } else {
            Ok(quantity)
        }
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let (digits, scale, suffix) = decimal(text)?;
        let power = |prefixes: &str, prefix: &str| {
            prefixes.find(prefix).and_then(|at| i32::try_from(at).ok())
        };
        let (binary, exponent) = match suffix {
            "" => Some((0, 0)),
            "Ki" | "Mi" | "Gi" | "Ti" | "Pi" | "Ei" => {
                power("KMGTPE", &suffix[..1]).map(|at| (10 * (at + 1), 0))
            }
            "n" | "u" | "m" | "k" | "M" | "G" | "T" | "P" | "E" => {
                power("num kMGTPE", suffix).map(|at| (0, 3 * at - 9))
            }
            _ => suffix
                .strip_prefix(['e', 'E'])
                .and_then(|exponent| exponent.parse().ok())
                .map(|n: i32| (0, n)),
        }
        .ok_or(QuantityError::Malformed)?;
        Ok(Quantity(shift(
            digits.saturating_mul(1 << binary),
            scale + i64::from(exponent) + 3,
        )))
    }
}

/// A number with six decimal places: a share, a weight or a factor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Fraction(pub u64);

impl Fraction {
    pub const ONE: Fraction = Fraction(1_000_000);

    /// `text` is the number before a `%` sign.
    pub fn percent(text: &str) -> Result<Self, QuantityError> {
        text.parse()
            .map(|Fraction(parts)| Fraction(parts.div_ceil(100)))
    }

    pub fn of_rounded_up(self, amount: u64) -> u64 {
        if self == Self::ONE {
            amount
        } else {
            narrow(self.product(amount).div_ceil(Self::ONE.0.into()))
        }
    }

    pub fn of_rounded_down(self, amount: u64) -> u64 {
        narrow(self.product(amount) / u128::from(Self::ONE.0))
    }

    pub fn of_rounded(self, amount: u64) -> u64 {
        narrow((self.product(amount) + u128::from(Self::ONE.0 / 2)) / u128::from(Self::ONE.0))
    }

    pub fn ratio(self) -> Ratio {
        Ratio::new(self.0, Self::ONE.0)
    }

    pub fn as_percent(self) -> Fraction {
        Fraction(self.0.saturating_mul(100))
    }

    fn product(self, amount: u64) -> u128 {
        u128::from(self.0) * u128::from(amount)
    }
}

impl FromStr for Fraction {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        match decimal(text)? {
            (digits, scale, "") => Ok(Fraction(narrow(shift(digits, scale + 6)))),
            _ => Err(QuantityError::Malformed),
        }
    }
}

impl fmt::Display for Fraction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:06}", self.0 / Self::ONE.0, self.0 % Self::ONE.0);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}

/// Splits `text` into `digits × 10^scale` and what follows. Digits past the twentieth only round
/// up.
fn decimal(text: &str) -> Result<(u128, i64, &str), QuantityError> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (number, suffix) = unsigned.split_at(
        unsigned
            .find(|c| !matches!(c, '0'..='9' | '.'))
            .unwrap_or(unsigned.len()),
    );
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return Err(QuantityError::Malformed);
    }
    let mut digits = 0u128;
    let mut scale = 0i64;
    let mut inexact = false;
    for (place, digit) in whole.bytes().chain(fraction.bytes()).enumerate() {
        if digits < 10u128.pow(19) {
            digits = digits * 10 + u128::from(digit - b'0');
        } else {
            scale += 1;
            inexact |= digit != b'0';
        }
        scale -= i64::from(place >= whole.len());
    }
    if digits > 0 && text.starts_with('-') {
        return Err(QuantityError::Negative);
    }
    Ok((digits + u128::from(inexact), scale, suffix))
}

/// `value × 10^exponent`, rounded up and saturating.
fn shift(value: u128, exponent: i64) -> u128 {
    let factor = 10u128.saturating_pow(exponent.unsigned_abs().try_into().unwrap_or(u32::MAX));
    if exponent < 0 {
        value.div_ceil(factor)
    } else {
        value.saturating_mul(factor)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_exact_and_round_up() {
        let cases = [
            ("1", 1000),
            ("500m", 500),
            (".5", 500),
            ("0.0001", 1),
            ("1k", 1_000_000),
            ("1e3", 1_000_000),
            ("1E", 10u128.pow(21)),
            ("0.1Gi", 107_374_182_400),
            ("9223372036854775807", 9_223_372_036_854_775_807_000),
            ("1e999999", u128::MAX),
            ("1e-999999", 1),
            ("-0", 0),
        ];
        for (text, thousandths) in cases {
            assert_eq!(text.parse(), Ok(Quantity(thousandths)), "{text}");
        }
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "Gi", "1K", "1.2.3", "1 Gi", "1GB", "lots", "1e", "1é"] {
            assert_eq!(
                Quantity::bounded(text),
                Err(QuantityError::Malformed),
                "{text}"
            );
        }
        assert_eq!(Quantity::bounded("-1"), Err(QuantityError::Negative));
        assert_eq!(Quantity::bounded("1e30"), Err(QuantityError::TooLarge));
    }
}
