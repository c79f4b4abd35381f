//! The rules, as pure functions of the state. The planner acts on them and explanations quote them,
//! so the two agree.
//!
//! | Module | Question |
//! |---|---|
//! | `admission`, `eligibility` | Could it ever run, and in which partitions? |
//! | `order`, `backfill` | Who goes first, and who may use reserved room? |
//! | `check`, `tenant_limits`, `headroom` | May it start now? |
//! | `placement`, `slots` | On which nodes? |
//! | `steering` | How is kube-scheduler told? |
//! | `preemption` | Who would have to go for it? |

pub mod admission;
pub mod backfill;
mod candidate;
mod check;
pub mod eligibility;
pub mod headroom;
pub mod order;
mod overlay;
pub mod placement;
pub mod preemption;
mod refusal;
pub mod slots;
pub mod steering;
pub mod tenant_limits;

pub use candidate::{Candidate, Class, Traits};
pub use check::{Block, Decision, decide};
pub use overlay::{Gone, Overlay, Purpose, Reservation};
pub use refusal::{
    AskMismatch, BesideDriver, HardCeiling, NodeMismatch, Obstruction, Refusal, Resize, SizeLimit,
    TooLarge,
};
