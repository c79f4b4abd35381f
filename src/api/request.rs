//! A pod's request, as kube-scheduler counts it.

use std::collections::BTreeMap;

use super::pod::{Container, ContainerStatus, Pod, Requirements, ResourceList};
use crate::resources::{Amounts, Quantity, Resource};

/// In thousandths: kube-scheduler sums first and rounds after.
#[derive(Clone, Default)]
struct Exact<'a>(BTreeMap<&'a Resource, u128>);

impl Pod {
    pub fn request(&self) -> Amounts {
        let spec = &self.spec;
        let status = &self.status;
        let mut sidecars = Exact::default();
        let mut starting = Exact::default();
        for container in &spec.init_containers {
            if container.is_sidecar() {
                sidecars.add(&self.resized(container, &status.init_container_statuses));
            } else {
                let mut alongside = Exact::asked(&container.resources);
                alongside.add(&sidecars);
                starting.raise(&alongside);
            }
        }
        let mut total = sidecars;
        spec.containers
            .iter()
            .for_each(|container| total.add(&self.resized(container, &status.container_statuses)));
        total.raise(&starting);
        // In a template, a pod-level limit has yet to become the request, which it does where no
        // container has one.
        for (resource, limit) in Exact::of(&spec.resources.limits).0 {
            total.0.entry(resource).or_insert(limit);
        }
        total.0.extend(Exact::of(&spec.resources.requests).0);
        total.add(&Exact::of(&spec.overhead));
        let amounts = total
            .0
            .into_iter()
            .map(|(resource, exact)| (resource.clone(), resource.amount(Quantity(exact))));
        amounts.chain([(Resource::PODS, 1)]).collect()
    }

    /// While a resize is under way, a container counts for the larger of what it has and what it
    /// wants.
    fn resized<'a>(&self, container: &'a Container, statuses: &'a [ContainerStatus]) -> Exact<'a> {
        let status = statuses.iter().find(|status| status.name == container.name);
        let Some((actual, status)) =
            status.and_then(|status| Some((status.resources.as_ref()?, status)))
        else {
            return Exact::asked(&container.resources);
        };
        let mut most = Exact::of(&actual.requests);
        most.raise(&Exact::of(&status.allocated_resources));
        if !self.has_condition("PodResizePending", "Infeasible") {
            most.raise(&Exact::asked(&container.resources));
        }
        most
    }
}

impl<'a> Exact<'a> {
    /// The API server validates quantities; one that it will refuse anyway counts for nothing.
    fn of(list: &'a ResourceList) -> Self {
        Exact(
            list.iter()
                .filter_map(|(resource, text)| Some((resource, text.0.parse::<Quantity>().ok()?.0)))
                .collect(),
        )
    }

    /// A limit stands for a missing request, as it will once a template becomes a pod.
    fn asked(requirements: &'a Requirements) -> Self {
        let mut asked = Exact::of(&requirements.limits);
        asked.0.extend(Exact::of(&requirements.requests).0);
        asked
    }

    fn add(&mut self, other: &Self) {
        self.merge(other, u128::saturating_add);
    }

    fn raise(&mut self, other: &Self) {
        self.merge(other, u128::max);
    }

    fn merge(&mut self, other: &Self, combine: fn(u128, u128) -> u128) {
        for (resource, amount) in &other.0 {
            let own = self.0.entry(resource).or_default();
            *own = combine(*own, *amount);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(yaml: &str) -> String {
        serde_yaml::from_str::<Pod>(yaml)
            .unwrap()
            .request()
            .to_string()
    }

    #[test]
    fn an_init_container_counts_with_the_sidecars_before_it() {
        let pod = "spec:
          overhead: {cpu: 250m}
          initContainers:
            - {restartPolicy: Always, resources: {requests: {cpu: 1}}}
            - {resources: {requests: {cpu: 3}}}
            - {restartPolicy: Always, resources: {requests: {cpu: 1}}}
          containers: [{resources: {requests: {cpu: 1}}}]";
        assert_eq!(request(pod), "4250m cpu");
    }

    #[test]
    fn pod_level_requests_replace_the_containers_and_limits_stand_in() {
        let pod = "spec:
          resources: {requests: {cpu: 5}, limits: {memory: 1Gi}}
          containers: [{resources: {requests: {cpu: 1}, limits: {cpu: 9, nvidia.com/gpu: 2}}}]";
        assert_eq!(request(pod), "5 cpu, 1Gi memory, 2 nvidia.com/gpu");
    }

    #[test]
    fn fractions_are_summed_before_they_are_rounded() {
        let pod = "spec: {containers: [{resources: {requests: {memory: 500m}}}, {resources: {requests: {memory: 500m}}}]}";
        assert_eq!(request(pod), "1 memory");
    }

    #[test]
    fn a_resize_counts_at_its_larger_end_unless_it_is_infeasible() {
        let pod = |wanted, reason| {
            request(&format!(
                "spec: {{containers: [{{name: a, resources: {{requests: {{cpu: {wanted}}}}}}}]}}\nstatus:
                   conditions: [{{type: PodResizePending, reason: {reason}}}]
                   containerStatuses: [{{name: a, resources: {{requests: {{cpu: 2}}}}}}]"
            ))
        };
        assert_eq!(
            [
                pod(1, "Deferred"),
                pod(4, "Deferred"),
                pod(64, "Infeasible")
            ],
            ["2 cpu", "4 cpu", "2 cpu"]
        );
    }
}
