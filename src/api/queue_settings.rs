//! A Queue's spec, parsed into the core's settings. Every mistake names its field.

use std::{collections::BTreeMap, time::Duration};

use super::{
    FieldError, Quantities, Scalar,
    markers::to_labels,
    queue::{
        Access, Capacities, Cluster, NodePool, Otherwise, PlacementRule, QueueSpec, Settings, State,
    },
    values::{amounts, duration, limits},
};
use crate::{
    Name,
    nodes::{Layout, PoolSpec, Taint},
    queues::{self as core, Ceiling, PerResource, Share, path},
    resources::{Fraction, Quantity, QuantityError},
};

impl QueueSpec {
    pub fn to_core(&self, name: &str) -> Result<core::QueueSpec, FieldError> {
        if !path::is_valid(name) {
            let problem = format!(
                "is not a path under root, of at most {} levels of a-z, 0-9 and -",
                path::MAX_DEPTH
            );
            return Err(FieldError::new("metadata.name", name, problem));
        }
        if self.cluster.is_some() && name != path::ROOT {
            return Err(FieldError::new(
                "spec.cluster",
                name,
                "may not have it: only root may",
            ));
        }
        let auto_create = self.auto_create.as_ref().map(|auto| {
            Ok(core::AutoCreate {
                template: Box::new(
                    auto.template
                        .clone()
                        .unwrap_or_default()
                        .to_core("spec.autoCreate.template")?,
                ),
                max_queues: count(auto.max_queues).unwrap_or(1000),
                remove_after: duration("spec.autoCreate.removeAfter", auto.remove_after.as_ref())?
                    .unwrap_or(Duration::from_mins(5)),
            })
        });
        Ok(core::QueueSpec {
            aliases: names(&self.aliases),
            auto_create: auto_create.transpose()?,
            cluster: self.cluster.as_ref().map(Cluster::to_core).transpose()?,
            ..self.settings.to_core("spec")?
        })
    }
}

impl Settings {
    fn to_core(&self, at: &str) -> Result<core::QueueSpec, FieldError> {
        let users = self.users.clone().unwrap_or_default();
        let apps = self.apps.clone().unwrap_or_default();
        let preemption = self.preemption.clone().unwrap_or_default();
        let percent = |field: &str, value: Option<Scalar>| {
            let parse = |Scalar(text)| {
                percentage(&text)
                    .map_err(|problem| FieldError::new(format!("{at}.{field}"), &text, problem))
            };
            value.map(parse).transpose()
        };
        let factor = |field: &str, Scalar(text): &Scalar| {
            let factor = text.parse().ok().filter(|factor| *factor > Fraction(0));
            factor.ok_or_else(|| {
                FieldError::new(
                    format!("{at}.users.{field}"),
                    text,
                    "is not a number above 0",
                )
            })
        };
        let weights = users
            .weights
            .iter()
            .map(|(user, weight)| Ok((user.into(), factor(&format!("weights.{user}"), weight)?)));
        let partitions = self.partitions.iter().map(|(name, own)| {
            Ok((
                name.into(),
                own.to_core(&format!("{at}.partitions.{name}"))?,
            ))
        });
        Ok(core::QueueSpec {
            capacities: self.capacities.to_core(at)?,
            max_allocation: limits(&format!("{at}.maxAllocation"), &self.max_allocation)?,
            partitions: partitions.collect::<Result<_, _>>()?,
            default_partition: self.default_partition.as_ref().map(Name::from),
            stopped: self.state == Some(State::Stopped),
            priority: self.priority.unwrap_or(0),
            ordering: self.ordering,
            node_choice: self.node_choice,
            users: core::UserLimits {
                minimum: percent("users.minimumPercent", users.minimum_percent)?,
                limit_factor: users
                    .limit_factor
                    .map(|value| factor("limitFactor", &value))
                    .transpose()?,
                weights: weights.collect::<Result<_, _>>()?,
                max_running_apps: count(users.max_running_apps),
            },
            apps: core::AppLimits {
                max_running: count(apps.max_running),
                max_total: count(apps.max_total),
                driver_share: percent("apps.maxDriverPercent", apps.max_driver_percent)?,
                max_lifetime: duration(
                    &format!("{at}.apps.maxLifetime"),
                    apps.max_lifetime.as_ref(),
                )?,
                max_priority: apps.max_priority,
            },
            submit: self.submit.as_ref().map(Access::to_core),
            administer: self.administer.as_ref().map(Access::to_core),
            preemption: core::Preemption {
                reclaim: preemption.reclaim,
                preemptible: preemption.preemptible,
                after: duration(&format!("{at}.preemption.after"), preemption.after.as_ref())?,
                min_run_time: duration(
                    &format!("{at}.preemption.minRunTime"),
                    preemption.min_run_time.as_ref(),
                )?,
            },
            ..core::QueueSpec::default()
        })
    }
}

impl Capacities {
    fn to_core(&self, at: &str) -> Result<core::Capacities, FieldError> {
        let guarantee = per_resource(
            &format!("{at}.capacity"),
            &self.capacity,
            |text, is_default| match text.strip_suffix('w') {
                Some(weight) => weight
                    .parse()
                    .map(Share::Weight)
                    .map_err(|_| "is not a weight such as 3w".into()),
                None => ceiling(text, is_default, "40%, 3w").map(|ceiling| match ceiling {
                    Ceiling::Quantity(quantity) => Share::Quantity(quantity),
                    Ceiling::Percent(percent) => Share::Percent(percent),
                }),
            },
        )?;
        let ceiling = per_resource(
            &format!("{at}.maxCapacity"),
            &self.max_capacity,
            |text, is_default| ceiling(text, is_default, "80%"),
        )?;
        Ok(core::Capacities { guarantee, ceiling })
    }
}

fn per_resource<T: Default>(
    field: &str,
    map: &Quantities,
    parse: impl Fn(&str, bool) -> Result<T, String>,
) -> Result<PerResource<T>, FieldError> {
    let mut parsed = PerResource {
        default: T::default(),
        named: BTreeMap::new(),
    };
    for (name, Scalar(text)) in map {
        let value = parse(text, name == "default")
            .map_err(|problem| FieldError::new(format!("{field}.{name}"), text, problem))?;
        if name == "default" {
            parsed.default = value;
        } else {
            parsed.named.insert(name.as_str().into(), value);
        }
    }
    Ok(parsed)
}

fn ceiling(text: &str, is_default: bool, examples: &str) -> Result<Ceiling, String> {
    if let Some(percent) = text.strip_suffix('%') {
        return percentage(percent)
            .map(Ceiling::Percent)
            .map_err(str::to_owned);
    }
    match Quantity::bounded(text) {
        Ok(quantity) if is_default && quantity.0 > 0 => Err(format!(
            "covers resources of every unit, so it cannot be a quantity: write it like {examples}"
        )),
        Ok(quantity) => Ok(Ceiling::Quantity(quantity)),
        Err(QuantityError::Malformed) => Err(format!("is not an amount like {examples} or 64Gi")),
        Err(error) => Err(error.to_string()),
    }
}

fn percentage(text: &str) -> Result<Fraction, &'static str> {
    Fraction::percent(text)
        .ok()
        .filter(|share| *share <= Fraction::ONE)
        .ok_or("is not a percentage from 0 to 100")
}

impl Access {
    fn to_core(&self) -> core::AccessList {
        core::AccessList {
            users: names(&self.users),
            groups: names(&self.groups),
            namespaces: names(&self.namespaces),
        }
    }
}

impl Cluster {
    fn to_core(&self) -> Result<core::ClusterSettings, FieldError> {
        let defaults = Layout::default();
        if self.partitions.contains_key("") {
            return Err(FieldError::new(
                "spec.cluster.partitions",
                "",
                "is the default partition, which needs no declaring",
            ));
        }
        let pools = self.node_pools.iter().enumerate().map(|(index, pool)| {
            let at = format!("spec.cluster.nodePools[{index}]");
            if self.node_pools[..index]
                .iter()
                .any(|earlier| earlier.name == pool.name)
            {
                return Err(FieldError::new(
                    format!("{at}.name"),
                    &pool.name,
                    "is taken by an earlier pool",
                ));
            }
            pool.to_core(&at)
        });
        let proxy_users = self.proxy_users.iter().map(|proxy| core::ProxyUser {
            service_account: proxy.service_account.as_str().into(),
            user_from: proxy.user_from.as_str().into(),
            groups_from: proxy.groups_from.as_ref().map(Name::from),
        });
        Ok(core::ClusterSettings {
            rules: self
                .placement_rules
                .iter()
                .enumerate()
                .map(|(index, rule)| rule.to_core(index))
                .collect::<Result<_, _>>()?,
            proxy_users: proxy_users.collect(),
            exempt: self
                .exempt
                .as_ref()
                .map_or_default(|exempt| names(&exempt.service_accounts)),
            layout: Layout {
                partition_label: self
                    .partition_label
                    .as_ref()
                    .map_or(defaults.partition_label, Name::from),
                partitions: self
                    .partitions
                    .iter()
                    .map(|(name, each)| (name.into(), each.exclusive.unwrap_or(true)))
                    .collect(),
                pools: pools.collect::<Result<_, _>>()?,
                forget_after: duration(
                    "spec.cluster.forgetNodesAfter",
                    self.forget_nodes_after.as_ref(),
                )?
                .unwrap_or(defaults.forget_after),
            },
            node_fit: self.node_fit,
            unplaced_timeout: duration(
                "spec.cluster.unplacedTimeout",
                self.unplaced_timeout.as_ref(),
            )?,
            growth_timeout: duration("spec.cluster.growthTimeout", self.growth_timeout.as_ref())?,
        })
    }
}

impl NodePool {
    fn to_core(&self, at: &str) -> Result<PoolSpec, FieldError> {
        let taints = self.taints.iter().map(|taint| Taint {
            key: taint.key.as_str().into(),
            value: taint.value.as_deref().unwrap_or_default().into(),
            effect: taint.effect.as_str().into(),
        });
        Ok(PoolSpec {
            name: self.name.as_str().into(),
            labels: to_labels(&self.labels),
            taints: taints.collect(),
            allocatable: amounts(&format!("{at}.allocatable"), &self.allocatable)?,
            max_nodes: count(Some(self.max_nodes)).unwrap_or(0),
        })
    }
}

impl PlacementRule {
    fn to_core(&self, index: usize) -> Result<core::Rule, FieldError> {
        if let Some(target) = &self.queue {
            core::check_target(target).map_err(|problem| {
                FieldError::new(
                    format!("spec.cluster.placementRules[{index}].queue"),
                    target,
                    problem,
                )
            })?;
        }
        let matcher = self.matcher.clone().unwrap_or_default();
        let core::AccessList {
            users,
            groups,
            namespaces,
        } = matcher.who.to_core();
        let service_accounts = names(&matcher.service_accounts);
        let apps = names(&matcher.apps);
        let labels = to_labels(&matcher.labels);
        Ok(core::Rule {
            matcher: core::Matcher {
                users,
                groups,
                namespaces,
                service_accounts,
                apps,
                labels,
            },
            target: self.queue.clone(),
            overrides: self.overrides.unwrap_or(false),
            creates: self.create != Some(false),
            rejects: self.otherwise == Some(Otherwise::Reject),
        })
    }
}

fn names(list: &[String]) -> Vec<Name> {
    list.iter().map(Name::from).collect()
}

fn count(value: Option<i32>) -> Option<usize> {
    value.map(|value| value.try_into().unwrap_or(0))
}
