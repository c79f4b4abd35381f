//! A resource's name, and how its amounts are counted and spelled.

use std::{cmp::Ordering, fmt};

use serde::{Deserialize, Serialize};

use super::{Quantity, Ratio, amounts::narrow};
use crate::Name;

const BINARY_SUFFIXES: [(u32, &str); 6] = [
    (60, "Ei"),
    (50, "Pi"),
    (40, "Ti"),
    (30, "Gi"),
    (20, "Mi"),
    (10, "Ki"),
];

/// A resource, by its Kubernetes name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Name", into = "Name")]
pub struct Resource(Kind);

/// Every pod has the first three, and comparing their names as text would be most of the core's
/// work.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Kind {
    Cpu,
    Memory,
    Pods,
    Other(Name),
}

impl Resource {
    pub const CPU: Resource = Resource(Kind::Cpu);
    pub const MEMORY: Resource = Resource(Kind::Memory);
    pub const PODS: Resource = Resource(Kind::Pods);

    pub fn as_str(&self) -> &str {
        match &self.0 {
            Kind::Cpu => "cpu",
            Kind::Memory => "memory",
            Kind::Pods => "pods",
            Kind::Other(name) => name,
        }
    }

    /// Rounds up to this resource's unit, as kube-scheduler does.
    pub fn amount(&self, quantity: Quantity) -> u64 {
        let units = match self.0 {
            Kind::Cpu => quantity.0,
            _ => quantity.0.div_ceil(1000),
        };
        narrow(units).min(i64::MAX.unsigned_abs())
    }

    /// The shortest exact Kubernetes spelling of `amount`.
    pub fn spell(&self, amount: u64) -> String {
        if self.0 == Kind::Cpu {
            return if amount.is_multiple_of(1000) {
                (amount / 1000).to_string()
            } else {
                format!("{amount}m")
            };
        }
        if self.is_bytes() && amount > 0 {
            for (bits, suffix) in BINARY_SUFFIXES {
                if amount.trailing_zeros() >= bits {
                    return format!("{}{suffix}", amount >> bits);
                }
            }
        }
        amount.to_string()
    }

    /// Like [`Self::spell`], but to one decimal place of the nearest unit, for reading rather than
    /// for parsing.
    pub fn abbreviate(&self, amount: u64) -> String {
        let mut suffixes = BINARY_SUFFIXES[1..].iter();
        let (unit, suffix) = match suffixes.find(|(bits, _)| amount >> bits > 0) {
            Some((bits, suffix)) if self.is_bytes() => (1 << bits, *suffix),
            _ if self.0 == Kind::Cpu && amount >= 1000 => (1000, ""),
            _ => return self.spell(amount),
        };
        let text = format!("{:.1}", Ratio::new(amount, unit).approximate());
        format!("{}{suffix}", text.trim_end_matches(".0"))
    }

    /// Whether it is a GPU or another device, which only some nodes have. That is all but
    /// Kubernetes' own resources.
    pub fn is_accelerator(&self) -> bool {
        match &self.0 {
            Kind::Other(name) => !self.is_bytes() && !name.starts_with("attachable-volumes-"),
            Kind::Cpu | Kind::Memory | Kind::Pods => false,
        }
    }

    pub fn is_pod_slots(&self) -> bool {
        matches!(self.0, Kind::Pods)
    }

    pub fn is_bytes(&self) -> bool {
        match &self.0 {
            Kind::Memory => true,
            Kind::Other(name) => name == "ephemeral-storage" || name.starts_with("hugepages-"),
            Kind::Cpu | Kind::Pods => false,
        }
    }
}

impl From<Name> for Resource {
    fn from(name: Name) -> Self {
        Resource(match name.as_str() {
            "cpu" => Kind::Cpu,
            "memory" => Kind::Memory,
            "pods" => Kind::Pods,
            _ => Kind::Other(name),
        })
    }
}

impl From<&str> for Resource {
    fn from(name: &str) -> Self {
        Name::from(name).into()
    }
}

impl From<Resource> for Name {
    fn from(resource: Resource) -> Self {
        resource.as_str().into()
    }
}

impl Ord for Resource {
    fn cmp(&self, other: &Self) -> Ordering {
        self.as_str().cmp(other.as_str())
    }
}

impl PartialOrd for Resource {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
