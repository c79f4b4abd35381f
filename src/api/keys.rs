//! The labels, annotations and gate that are yarnq's public interface.

pub const PREFIX: &str = "yarnq.io/";
pub const GATE: &str = "yarnq.io/admission";

// On namespaces.
pub const MANAGED: &str = "yarnq.io/managed";
pub const DEFAULT_QUEUE: &str = "yarnq.io/default-queue";

// On queues.
pub const AUTO_CREATED: &str = "yarnq.io/auto-created";

// Labels that users put on pods.
pub const QUEUE: &str = "yarnq.io/queue";
pub const APP: &str = "yarnq.io/app";
pub const ROLE: &str = "yarnq.io/role";
pub const GANG: &str = "yarnq.io/gang";
pub const GANG_SIZE: &str = "yarnq.io/gang-size";
pub const PRIORITY: &str = "yarnq.io/priority";
pub const PREEMPTIBLE: &str = "yarnq.io/preemptible";
pub const PARTITION: &str = "yarnq.io/partition";
pub const ASK: &str = "yarnq.io/ask";

/// A label that routes an administrator's change to a pod through the webhook, which other updates
/// never call.
pub const ADMINISTERED: &str = "yarnq.io/administered";

// Annotations that the webhook writes.
pub const ASSIGNED_QUEUE: &str = "yarnq.io/assigned-queue";
pub const ASSIGNED_APP: &str = "yarnq.io/assigned-app";
pub const ASSIGNED_ROLE: &str = "yarnq.io/assigned-role";
pub const ASSIGNED_PRIORITY: &str = "yarnq.io/assigned-priority";
/// Set on a Job's pod once others of the Job have succeeded, since a whole gang may never exist
/// again.
pub const UNGANGED: &str = "yarnq.io/unganged";
/// The pod got no gate because yarnq was only observing.
pub const OBSERVED: &str = "yarnq.io/observed";
pub const USER: &str = "yarnq.io/user";
pub const GROUPS: &str = "yarnq.io/groups";
pub const SUBMITTED: &str = "yarnq.io/submitted";

// Annotations that the leader writes.
pub const WAITING: &str = "yarnq.io/waiting";
pub const ASSIGNED_PARTITION: &str = "yarnq.io/assigned-partition";
pub const APP_STARTED: &str = "yarnq.io/app-started";
pub const EPOCH: &str = "yarnq.io/epoch";
/// A new leader writes it on one pod, to learn when its watch has caught up. It means nothing
/// afterwards.
pub const TAKEOVER: &str = "yarnq.io/takeover";

/// The annotation that `yarnq kill` writes.
pub const KILLED: &str = "yarnq.io/killed";
