//! Resources and their arithmetic, in exact integers: CPU in millicores, everything else in whole
//! units.

mod amounts;
mod calculator;
mod quantity;
mod resource;
mod types;

pub use amounts::Amounts;
pub use calculator::{Ratio, Shares, apportion, normalize};
pub use quantity::{Fraction, Quantity, QuantityError};
pub use resource::Resource;
pub use types::{ResourceType, ResourceTypes};
