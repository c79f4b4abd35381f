//! Claims, volumes and storage classes, joined into the one [`Volume`](crate::scheduler::Volume)
//! that the core has for each claim.

use k8s_openapi::api::storage::v1::StorageClass;

use super::{Model, Tracked, full_name_of, name_of};
use crate::{
    Map, Name, Set,
    api::volumes::{
        Binding, Claim, PersistentVolume, PersistentVolumeClaim, Reach, reach_of_class,
    },
    scheduler::FullName,
};

#[derive(Default)]
pub(super) struct Volumes {
    claims: Map<FullName, Claim>,
    /// Each volume, with the claim that it is for.
    by_name: Map<Name, (Reach, Option<FullName>)>,
    /// The classes that wait for a first consumer.
    waiting_classes: Map<Name, Reach>,
    listed: Set<Kind>,
}

#[derive(PartialEq, Eq, Hash)]
enum Kind {
    Claims,
    Volumes,
    Classes,
}

impl Volumes {
    /// To someone who may not list them, every claim would look missing.
    pub fn are_known(&self) -> bool {
        let kinds = [Kind::Claims, Kind::Volumes, Kind::Classes];
        kinds.iter().all(|kind| self.listed.contains(kind))
    }
}

impl Model {
    fn update_volume(&mut self, name: &FullName) {
        let known = &self.volumes;
        let volume = known.claims.get(name).map(|claim| {
            claim.volume(match &claim.binding {
                Binding::Bound(volume) => known.by_name.get(volume).map(|(reach, _)| reach),
                Binding::Open { class } => known.waiting_classes.get(class),
                Binding::Provisioning(_) | Binding::Unusable(_) => None,
            })
        });
        self.core.set_volume(name, volume);
    }

    fn update_volumes_of_class(&mut self, name: &Name) {
        let claims = self.volumes.claims.iter();
        let open = claims.filter(
            |(_, claim)| matches!(&claim.binding, Binding::Open { class } if class == name),
        );
        for claim in Vec::from_iter(open.map(|(claim, _)| claim.clone())) {
            self.update_volume(&claim);
        }
    }

    fn note_listed(&mut self, kind: Kind) {
        let were_known = self.volumes.are_known();
        self.volumes.listed.insert(kind);
        self.wants_relist |= !were_known && self.volumes.are_known() && self.core.pods().len() > 0;
    }
}

impl Tracked for PersistentVolumeClaim {
    type Key = FullName;

    fn key(&self) -> FullName {
        full_name_of(self)
    }

    fn put(self, model: &mut Model) {
        model.volumes.claims.insert(self.key(), Claim::from(&self));
        model.update_volume(&self.key());
    }

    fn delete(name: &FullName, model: &mut Model) {
        model.volumes.claims.remove(name);
        model.update_volume(name);
    }

    fn listed(model: &mut Model) {
        model.note_listed(Kind::Claims);
    }
}

impl Tracked for PersistentVolume {
    type Key = Name;

    fn key(&self) -> Name {
        name_of(self)
    }

    fn put(self, model: &mut Model) {
        let volume = (self.reach(), self.claim());
        model.volumes.by_name.insert(self.key(), volume);
        if let Some(claim) = self.claim() {
            model.update_volume(&claim);
        }
    }

    fn delete(name: &Name, model: &mut Model) {
        if let Some((_, Some(claim))) = model.volumes.by_name.remove(name) {
            model.update_volume(&claim);
        }
    }

    fn listed(model: &mut Model) {
        model.note_listed(Kind::Volumes);
    }
}

impl Tracked for StorageClass {
    type Key = Name;

    fn key(&self) -> Name {
        name_of(self)
    }

    fn put(self, model: &mut Model) {
        let Some(reach) = reach_of_class(&self) else {
            return Self::delete(&self.key(), model);
        };
        model.volumes.waiting_classes.insert(self.key(), reach);
        model.update_volumes_of_class(&self.key());
    }

    fn delete(name: &Name, model: &mut Model) {
        if model.volumes.waiting_classes.remove(name).is_some() {
            model.update_volumes_of_class(name);
        }
    }

    fn listed(model: &mut Model) {
        model.note_listed(Kind::Classes);
    }
}
