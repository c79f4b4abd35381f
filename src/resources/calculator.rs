//! The dominant resource calculator, without floating point.

use std::cmp::{Ordering, Reverse};

use super::{Amounts, Fraction, amounts::narrow};

/// An exact quotient. Anything over zero is infinite, except zero.
#[derive(Clone, Copy, Debug)]
pub struct Ratio {
    part: u64,
    whole: u64,
}

impl Ratio {
    pub const ZERO: Ratio = Ratio { part: 0, whole: 1 };
    pub const ONE: Ratio = Ratio { part: 1, whole: 1 };

    pub fn new(part: u64, whole: u64) -> Self {
        if part == 0 {
            Self::ZERO
        } else {
            Ratio { part, whole }
        }
    }

    /// The largest share of `whole` that `used` takes, over the resources that `whole` has.
    pub fn dominant(used: &Amounts, whole: &Amounts) -> Self {
        shares(used, whole).max().unwrap_or(Self::ZERO)
    }

    pub fn per(self, weight: Fraction) -> Self {
        let part = u128::from(self.part) * u128::from(Fraction::ONE.0);
        let whole = u128::from(self.whole) * u128::from(weight.0);
        let excess_bits = 64u32.saturating_sub(part.max(whole).leading_zeros());
        Self::new(narrow(part >> excess_bits), narrow(whole >> excess_bits))
    }

    /// For display only.
    #[expect(clippy::cast_precision_loss)]
    pub fn approximate(self) -> f64 {
        self.part as f64 / self.whole as f64
    }
}

impl Ord for Ratio {
    fn cmp(&self, other: &Self) -> Ordering {
        (u128::from(self.part) * u128::from(other.whole))
            .cmp(&(u128::from(other.part) * u128::from(self.whole)))
    }
}

impl PartialOrd for Ratio {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ratio {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ratio {}

/// All of a vector's shares, largest first, so that a tie in the dominant resource is broken by the
/// next.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shares(Box<[Ratio]>);

impl Shares {
    pub fn new(used: &Amounts, whole: &Amounts) -> Self {
        let mut all: Box<[Ratio]> = shares(used, whole).collect();
        all.sort_unstable_by_key(|share| Reverse(*share));
        Shares(all)
    }
}

impl Amounts {
    /// How many containers of this size fit, given the room in each resource.
    pub fn copies_in(&self, room: impl Fn(&super::Resource) -> u64) -> usize {
        let copies = self
            .iter()
            .map(|(resource, amount)| room(resource) / amount)
            .min();
        copies
            .and_then(|copies| copies.try_into().ok())
            .unwrap_or(usize::MAX)
    }
}

/// Rounds `ask` up to the minimum and the step, but not past the maximum. Unlike YARN's, it never
/// shrinks an ask.
pub fn normalize(ask: u64, minimum: u64, step: u64, maximum: u64) -> u64 {
    let step = step.max(1);
    ask.max(minimum)
        .div_ceil(step)
        .saturating_mul(step)
        .min(maximum)
        .max(ask)
}

/// Divides all of `total` in proportion to `weights`. Leftover units go to the largest remainders,
/// earliest first.
pub fn apportion(total: u64, weights: &[u64]) -> Vec<u64> {
    let sum: u128 = weights.iter().copied().map(u128::from).sum();
    if sum == 0 {
        return vec![0; weights.len()];
    }
    let exact = |index: usize| u128::from(total) * u128::from(weights[index]);
    let mut parts: Vec<u64> = (0..weights.len())
        .map(|index| narrow(exact(index) / sum))
        .collect();
    let mut by_remainder: Vec<usize> = (0..weights.len()).collect();
    by_remainder.sort_by_cached_key(|index| Reverse(exact(*index) % sum));
    for (index, _) in by_remainder
        .into_iter()
        .zip(parts.iter().sum::<u64>()..total)
    {
        parts[index] += 1;
    }
    parts
}

fn shares<'a>(used: &'a Amounts, whole: &'a Amounts) -> impl Iterator<Item = Ratio> + 'a {
    used.asked()
        .map(|(resource, amount)| Ratio::new(amount, whole.get(resource)))
        .filter(|share| share.whole > 0)
}
