//! YARN's queues for Kubernetes. Each module imports only from those listed before it; down to
//! [`scheduler`] there is no client, runtime or clock.

pub mod time;

pub mod resources;

pub mod nodes;

pub mod queues;

pub mod scheduler;

pub mod api;

pub mod yarn;

pub mod cluster;

pub mod simulate;

pub mod report;

pub mod webhook;

pub mod operator;

pub mod web;

#[cfg(feature = "sandbox")]
pub mod sandbox;

pub mod cli;

/// A short string that is cheap to clone.
pub type Name = smol_str::SmolStr;
pub type Map<K, V> = foldhash::HashMap<K, V>;
pub type Set<T> = foldhash::HashSet<T>;
