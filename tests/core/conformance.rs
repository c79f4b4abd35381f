//! The core against Hadoop's recorded answers. Each departure is listed in
//! `docs/yarn-differences.md`. Capacities are checked through `import`, in `tests/migration`.

use serde_json::Value;
use yarnq::{
    queues::{Share, divide},
    resources::{Fraction, Resource, normalize},
    scheduler::Cause,
};

use crate::{fixtures::*, simulation::*};

/// Runs `check` on the input, the expected answer and the number of each case of `kind`.
fn each(kind: &str, count: usize, check: impl Fn(&Value, &Value, u32)) {
    let cases: Vec<_> = crate::cases(include_str!("../data/scheduler-cases.jsonl"))
        .filter(|case| case["kind"] == kind)
        .collect();
    assert_eq!(cases.len(), count);
    for case in cases {
        check(
            &case["input"],
            &case["expected"],
            case["id"].as_str().unwrap()["sched-".len()..]
                .parse()
                .unwrap(),
        );
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), String::from)
}

/// As `name=amount`. The core has no special resources, so Hadoop's names will do.
fn size(resources: &Value) -> String {
    resources
        .as_object()
        .unwrap()
        .iter()
        .map(|(name, amount)| format!("{name}={}", text(amount)))
        .collect::<Vec<_>>()
        .join(" ")
}

#[test]
fn the_clusters_maximum_allocation() {
    each("cluster_max_allocation", 4, |input, expected, id| {
        let nodes = items(&input["nodes"])
            .enumerate()
            .map(|(index, each)| node(&index.to_string(), &size(each)));
        let root = format!("maxAllocation: {}", input["configured"]);
        let core = &Simulation::new(0, nodes, &[("root", &root)]).core;
        assert_eq!(
            core.queue_view("root").unwrap().total.max_allocation,
            amounts(&size(&expected["maximum"])),
            "{id}"
        );
    });
}

#[test]
fn a_queues_maximum_allocation() {
    each("queue_max_allocation", 2, |input, expected, _| {
        let mut simulation = Simulation::new(0, nodes(1, &size(&input["cluster_maximum"])), &[]);
        for name in items(&input["queues"]).map(text) {
            let own = input["maximum_allocation"][&name]
                .as_str()
                .unwrap_or_default()
                .replace('=', ": ");
            simulation.set_queue(&name, &format!("maxAllocation: {{{own}}}"));
        }
        simulation.step();
        let most = |queue: &str| {
            simulation
                .core
                .queue_view(queue)
                .unwrap()
                .total
                .max_allocation
        };
        match expected["maximum"].as_object() {
            Some(all) => all.iter().for_each(|(queue, maximum)| {
                assert!(
                    amounts(&size(maximum))
                        .iter()
                        .all(|(resource, amount)| most(queue).get(resource) == amount),
                    "{queue}"
                );
            }),
            // YARN refuses to start; here the maximum is cut to the largest node.
            None => assert_eq!(
                most(&text(&expected["queue"])),
                amounts(&size(&input["cluster_maximum"]))
            ),
        }
    });
}

#[test]
fn normalizing_never_shrinks() {
    each("normalize", 3, |input, expected, id| {
        for (name, normalized) in expected["normalized"].as_object().unwrap() {
            let [ask, minimum, maximum] =
                ["ask", "minimum", "maximum"].map(|field| input[field][name].as_u64().unwrap());
            assert_eq!(
                normalize(ask, minimum, minimum, maximum),
                normalized.as_u64().unwrap().max(ask),
                "{id}"
            );
        }
    });
}

#[test]
fn an_ask_is_validated() {
    each("validate_ask", 4, |input, expected, id| {
        let root = format!("maxAllocation: {}", input["maximum"]);
        let core = &Simulation::new(0, [], &[("root", &root)]).core;
        let refusal = core
            .admit(&job("root", &size(&input["ask"])).request())
            .err();
        assert_eq!(refusal.is_none(), expected["valid"], "{id}");
        assert!(
            refusal.is_none_or(|reason| reason.cause == Cause::ExceedsMaxAllocation
                && reason.message.contains(&text(&expected["resource"])))
        );
    });
}

#[test]
fn a_partition_is_validated() {
    each("validate_partition", 2, |input, expected, id| {
        let all = |list| {
            items(list)
                .map(|name| format!("{name}: {{}}"))
                .collect::<Vec<_>>()
                .join(", ")
        };
        let accessible = &input[if input["accessible"][0] == "*" {
            "cluster_labels"
        } else {
            "accessible"
        }];
        let root = format!(
            "cluster: {{partitions: {{{}}}}}",
            all(&input["cluster_labels"])
        );
        let leaf = format!("partitions: {{{}}}", all(accessible));
        let mut job = job("root.a", "cpu=1");
        std::sync::Arc::make_mut(&mut job.demand).partition =
            Some(text(&input["expression"]).into());
        assert_eq!(
            job.refusal(&Simulation::new(0, [], &[("root", &root), ("root.a", &leaf)]).core)
                .is_none(),
            expected["valid"],
            "{id}"
        );
    });
}

/// Gives the user an endless demand for pods of the minimum allocation, and sees how much more they
/// get.
#[test]
fn user_limits() {
    each("user_limit", 6, |input, expected, id| {
        let mut simulation = Simulation::new(
            0,
            nodes(1, &format!("mb={}", input["cluster_mb"])),
            &[("root.a", "")],
        );
        for user in items(&input["users"]).filter(|user| user["used_mb"] != 0) {
            simulation.submit(
                &job("root.a", &format!("mb={}", user["used_mb"])).user(&text(&user["name"])),
            );
        }
        simulation.step();
        let weights = items(&input["users"])
            .map(|user| format!("{}: {}", user["name"], user["weight"]))
            .collect::<Vec<_>>()
            .join(", ");
        let percent = &input["minimum_user_limit_percent"];
        let factor = &input["user_limit_factor"];
        simulation.set_queue("root.a", &format!("capacity: {{default: {}%}}, users: {{minimumPercent: {percent}, limitFactor: {factor}, weights: {{{weights}}}}}", input["capacity_percent"]));
        let more =
            simulation.submit_many(16, &job("root.a", "mb=1024").user(&text(&input["user"])));
        simulation.step();
        let headroom = 1024
            * more
                .into_iter()
                .filter(|id| simulation.is_bound(*id))
                .count() as u64;
        match id {
            // YARN rounds the limit up to the minimum allocation, and so lets one more pod past it.
            28 | 30 => assert_eq!(headroom + 1024, expected["headroom_mb"]),
            // YARN splits the queue between its users even while the other asks for nothing.
            29 => assert_eq!(headroom, 10_240),
            31 => assert_eq!(headroom > 0, expected["may_allocate"]),
            // YARN does not count the new pod, with which the user would be past the limit.
            _ => assert_eq!(headroom, 0, "{id}"),
        }
    });
}

/// One pod in each queue waits for the same one node. The order in which they run is the order of
/// the queues.
#[test]
fn the_order_of_queues() {
    each("queue_order", 2, |input, expected, id| {
        let mut simulation = Simulation::new(0, [node("wide", "cpu=1000")], &[]);
        let path = |queue: &Value| format!("root.{}", text(&queue["name"]));
        for queue in items(&input["queues"]) {
            let guarantee = queue["absolute_capacity"].as_f64().unwrap() * 100.0;
            // Under YARN's default policy priorities are ignored, so `import` leaves them out.
            let priority = if input["policy"] == "utilization" {
                &0.into()
            } else {
                &queue["priority"]
            };
            simulation.set_queue(
                &path(queue),
                &format!("capacity: {{cpu: {guarantee:.0}}}, priority: {priority}"),
            );
            simulation.submit(&job(
                &path(queue),
                &format!(
                    "cpu={:.0}",
                    guarantee * queue["used_capacity"].as_f64().unwrap()
                ),
            ));
        }
        simulation.step();
        for queue in items(&input["queues"]) {
            simulation.submit(&job(&path(queue), "cpu=1").on("k", "v").lasting(1));
        }
        simulation.set_node(labelled(node("narrow", "cpu=1"), "k", "v"));
        simulation.run(10);
        let order: Value = simulation
            .finished()
            .map(|pod| &tenancy(pod).queue["root.".len()..])
            .collect();
        assert_eq!(order, expected["order"], "{id}");
    });
}

#[test]
fn fair_shares() {
    each("fair_share", 3, |input, expected, id| {
        // A guarantee is a quantity or a weight, so a minimum is written as the first.
        let siblings = items(&input["schedulables"]).map(|each| {
            let weight: Fraction = text(&each["weight"]).parse().unwrap();
            let share = if each["min"] == 0 {
                Share::Weight(weight)
            } else {
                Share::Quantity(text(&each["min"]).parse().unwrap())
            };
            (share, each["max"].as_u64().unwrap_or(u64::MAX))
        });
        let parts = divide(
            input["total"].as_u64().unwrap(),
            &Resource::MEMORY,
            &siblings.collect::<Vec<_>>(),
        )
        .parts;
        assert_eq!(Value::from(parts), expected["shares"], "{id}");
    });
}
