//! Who may submit to a queue, and who may administer it.

use super::Queue;
use crate::Name;

/// The person or service account that work is charged to.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Identity {
    pub user: Name,
    pub groups: Vec<Name>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AccessList {
    pub users: Vec<Name>,
    pub groups: Vec<Name>,
    pub namespaces: Vec<Name>,
}

impl AccessList {
    fn admits(&self, who: &Identity, namespace: &str) -> bool {
        listed(&self.users, &who.user)
            || who.groups.iter().any(|group| listed(&self.groups, group))
            || listed(&self.namespaces, namespace)
    }
}

impl Queue {
    /// With no `submit` list on its path a queue is open; otherwise a list on it or above it must
    /// name the user.
    pub fn may_submit(&self, who: &Identity, namespace: &str) -> bool {
        let mut lists = self
            .ancestors()
            .filter_map(|queue| queue.spec.submit.as_ref())
            .peekable();
        lists.peek().is_none()
            || lists.any(|list| list.admits(who, namespace))
            || self.may_administer(who, namespace)
    }

    pub fn may_administer(&self, who: &Identity, namespace: &str) -> bool {
        self.ancestors()
            .filter_map(|queue| queue.spec.administer.as_ref())
            .any(|list| list.admits(who, namespace))
    }
}

pub(super) fn listed(list: &[Name], name: &str) -> bool {
    list.iter().any(|entry| entry == name || entry == "*")
}
