//! Waiting for the cluster to come to some state.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::{Cluster, assert_has, is_gated, is_running};

/// Generous, since a loaded machine is slow.
const PATIENCE: Duration = Duration::from_mins(3);

/// Asks `probe` until it succeeds, and fails with its last complaint.
#[track_caller]
pub fn until<T>(mut probe: impl FnMut() -> Result<T, String>) -> T {
    let started = Instant::now();
    loop {
        match probe() {
            Ok(answer) => return answer,
            Err(complaint) => assert!(started.elapsed() < PATIENCE, "gave up waiting: {complaint}"),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

pub fn expect(holds: bool, complaint: impl ToString) -> Result<(), String> {
    if holds {
        Ok(())
    } else {
        Err(complaint.to_string())
    }
}

impl Cluster {
    /// Waits until exactly `count` are picked, and returns them.
    #[track_caller]
    pub fn counts(&self, prefix: &str, pick: fn(&Value) -> bool, count: usize) -> Vec<String> {
        until(|| {
            let pods = self.pods(prefix, pick);
            expect(pods.len() == count, format!("{pods:?} are not {count}")).map(|()| pods)
        })
    }

    /// Waits until `pointer` in the object at `path` is `expected`.
    #[track_caller]
    pub fn shows(&self, path: &str, pointer: &str, expected: impl Into<Value>) {
        let expected = expected.into();
        until(|| {
            let object = self.get(path);
            expect(
                *object.pointer(pointer).unwrap_or(&Value::Null) == expected,
                format!("{pointer} is not {expected} in {}", object["status"]),
            )
        });
    }

    /// `field` is such as `used/gpu`.
    #[track_caller]
    pub fn status(&self, queue: &str, field: &str, expected: impl Into<Value>) {
        let pointer = format!("/status/{}", field.replace("/gpu", "/nvidia.com~1gpu"));
        self.shows(
            &format!("/apis/yarnq.io/v1alpha1/queues/{queue}"),
            &pointer,
            expected,
        );
    }

    #[track_caller]
    pub fn ask_status(&self, ask: &str, field: &str, expected: impl Into<Value>) {
        self.shows(
            &format!("/apis/yarnq.io/v1alpha1/namespaces/default/containerasks/{ask}"),
            &format!("/status/{field}"),
            expected,
        );
    }

    #[track_caller]
    pub fn runs(&self, name: &str) -> String {
        until(|| {
            let pod = self.pod(name);
            expect(is_running(&pod), format!("{name} does not run"))
                .map(|()| pod["spec"]["nodeName"].as_str().unwrap().into())
        })
    }

    /// Waits for the pod to say that it waits for `cause`, checks that `yarnq why` agrees, and
    /// returns what that says.
    #[track_caller]
    pub fn waits(&self, name: &str, cause: &str) -> String {
        until(|| {
            let note = self.mark(name, "waiting");
            expect(
                note.as_str()
                    .is_some_and(|note| note.starts_with(&format!("{cause}: "))),
                format!("{name} says {note}"),
            )
        });
        let why = self.yarnq(&format!("why {name}"));
        assert_has(&why, &[&format!("\n{cause}: ")]);
        assert!(is_gated(&self.pod(name)));
        why
    }

    #[track_caller]
    pub fn is_gone(&self, name: &str) {
        until(|| expect(self.pod(name).is_null(), format!("{name} is still there")));
    }

    #[track_caller]
    pub fn await_events(&self, reason: &str, count: usize) -> Vec<String> {
        until(|| {
            let events = self.events(reason);
            expect(
                events.len() == count,
                format!("{events:?} are not {count} of {reason}"),
            )
            .map(|()| events)
        })
    }
}
