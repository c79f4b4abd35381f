//! Kubernetes objects, ours and the parts of others that we read, and their conversion to the
//! core's types.

mod affinity;
mod ask;
pub mod devices;
pub mod job;
pub mod keys;
pub mod markers;
mod node;
pub mod pod;
pub mod queue;
mod queue_settings;
mod request;
mod resource_type;
pub mod schema;
mod values;
pub mod volumes;
pub mod yaml;

pub use ask::{AskPhase, ContainerAsk, ContainerAskSpec, ContainerAskStatus, Slot};
pub use node::Node;
pub use pod::Pod;
pub use queue::{Queue, QueueSpec, QueueStatus};
pub use resource_type::{Devices, ResourceType, ResourceTypeSpec, ResourceTypeStatus};
pub use values::{
    FieldError, Quantities, Scalar, amounts, from_time, id_of, parse_duration, parse_uid, spell,
    spell_duration, to_time, uid_of,
};
