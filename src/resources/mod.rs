//! Resources and their arithmetic, in exact integers: CPU in millicores, everything else in whole units.

mod amounts;
mod calculator;
mod quantity;
mod types;

pub use amounts::{Amounts, Resource};
pub use calculator::{Ratio, Shares, apportion, normalize};
pub use quantity::{Fraction, Quantity, QuantityError};
pub use types::{ResourceType, ResourceTypes};
