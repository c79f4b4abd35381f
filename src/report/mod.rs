//! What people are shown, worked out from the model. Commands, the web page and status share it.

pub mod check;
mod figures;
mod listings;
mod queues;
mod text;
pub mod why;

pub use figures::figures_text;
pub use listings::{AppRow, Listing, NodeRow, apps, apps_listing, nodes, nodes_listing};
pub use queues::{QueueRow, from_statuses, notable, queues_listing, rows, status_of};
pub use text::{age, clean, table};
