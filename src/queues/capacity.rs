//! Guarantees and ceilings, one resource at a time.

use std::collections::BTreeMap;

use crate::resources::{Fraction, Quantity, Resource, apportion};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capacities {
    pub guarantee: PerResource<Share>,
    pub ceiling: PerResource<Ceiling>,
}

impl Capacities {
    pub const UNSTATED: &'static Capacities = &Capacities {
        guarantee: PerResource {
            default: Share::Weight(Fraction::ONE),
            named: BTreeMap::new(),
        },
        ceiling: PerResource {
            default: Ceiling::Percent(Fraction::ONE),
            named: BTreeMap::new(),
        },
    };
}

/// A setting for every resource: none can be left out by accident.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PerResource<T> {
    pub default: T,
    pub named: BTreeMap<Resource, T>,
}

impl<T: Copy> PerResource<T> {
    pub fn get(&self, resource: &Resource) -> T {
        *self.named.get(resource).unwrap_or(&self.default)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Share {
    Quantity(Quantity),
    Percent(Fraction),
    Weight(Fraction),
}

impl Default for Share {
    fn default() -> Self {
        Share::Weight(Fraction::ONE)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ceiling {
    Quantity(Quantity),
    Percent(Fraction),
}

impl Default for Ceiling {
    fn default() -> Self {
        Ceiling::Percent(Fraction::ONE)
    }
}

impl Ceiling {
    /// This ceiling, under a parent's.
    pub fn under(self, parent: u64, resource: &Resource) -> u64 {
        match self {
            Ceiling::Quantity(quantity) => resource.amount(quantity).min(parent),
            Ceiling::Percent(share) => share.of_rounded_up(parent),
        }
    }
}

pub struct Division {
    pub parts: Vec<u64>,
    /// Whether the quantities, or the percentages, had to be scaled down.
    pub quantities_scaled: bool,
    pub percentages_scaled: bool,
}

/// Divides `total` among siblings, each given as its share and its ceiling: quantities first, then
/// percentages of the rest, then weights of what remains. What a ceiling cuts off goes to the
/// weights.
pub fn divide(total: u64, resource: &Resource, siblings: &[(Share, u64)]) -> Division {
    let stated = |pick: &dyn Fn(Share) -> u64| {
        siblings
            .iter()
            .map(|(share, _)| pick(*share))
            .collect::<Vec<_>>()
    };
    let sum = |amounts: &[u64]| amounts.iter().copied().fold(0, u64::saturating_add);
    let quantities = stated(&|share| {
        if let Share::Quantity(quantity) = share {
            resource.amount(quantity)
        } else {
            0
        }
    });
    let percentages = stated(&|share| {
        if let Share::Percent(percent) = share {
            percent.0
        } else {
            0
        }
    });
    let mut weights = stated(&|share| {
        if let Share::Weight(weight) = share {
            weight.0
        } else {
            0
        }
    });

    let fixed = sum(&quantities).min(total);
    let relative = Fraction(sum(&percentages))
        .min(Fraction::ONE)
        .of_rounded(total - fixed);
    let both = apportion(fixed, &quantities)
        .into_iter()
        .zip(apportion(relative, &percentages));
    let mut parts: Vec<u64> = both
        .zip(siblings)
        .map(|((a, b), (_, ceiling))| (a + b).min(*ceiling))
        .collect();

    // Fill the lowest ceilings first, so that each one's excess is shared by the rest.
    let mut rest = total - sum(&parts);
    let mut weight_left = u128::from(sum(&weights));
    let mut weighted: Vec<usize> = (0..siblings.len())
        .filter(|index| weights[*index] > 0)
        .collect();
    weighted.sort_by_key(|index| crate::resources::Ratio::new(siblings[*index].1, weights[*index]));
    for index in weighted {
        let ceiling = siblings[index].1;
        let weight = u128::from(weights[index]);
        if u128::from(rest) * weight < u128::from(ceiling) * weight_left {
            break;
        }
        (parts[index], weights[index]) = (ceiling, 0);
        (rest, weight_left) = (rest - ceiling, weight_left - weight);
    }
    parts
        .iter_mut()
        .zip(apportion(rest, &weights))
        .for_each(|(part, more)| *part += more);
    Division {
        parts,
        quantities_scaled: sum(&quantities) > total,
        percentages_scaled: sum(&percentages) > Fraction::ONE.0,
    }
}
