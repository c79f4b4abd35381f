//! What is refused, and what only waits.

use yarnq::{
    nodes::{Health, NodeSpec, Operator, Requirement, Taint, Term, Toleration},
    queues::{MAX_QUEUES, QueueSpec, Standing},
    scheduler::{Cause, Scheduler},
    time::Time,
};

use crate::{fixtures::*, simulation::*};

#[test]
fn a_refusal_gives_the_amount_the_limit_its_source_and_the_cure() {
    let queues = [
        ("root.eng", "maxAllocation: {gpu: 4}"),
        ("root.eng.ml", "maxAllocation: {cpu: 2}"),
    ];
    let simulation = Simulation::new(0, nodes(1, "cpu=8 gpu=8"), &queues);
    assert_eq!(
        simulation
            .core
            .admit(&job("root.eng.ml", "gpu=8").request())
            .unwrap_err()
            .to_string(),
        "ExceedsMaxAllocation: this pod asks for 8 gpu, but queue root.eng.ml allows 4 per pod \
         (spec.maxAllocation of root.eng). Ask for 4 or fewer, or use another queue."
    );
}

#[test]
fn a_node_stays_registered_at_its_old_size_until_it_is_forgotten_even_across_a_restart() {
    let queues = [("root", "cluster: {forgetNodesAfter: 1m}")];
    let mut simulation =
        Simulation::new(0, [node("a", "cpu=8 gpu=4"), node("b", "cpu=32")], &queues);
    simulation.set_node(node("a", "cpu=8"));
    simulation.remove_node("b");
    simulation.run(40);
    let memory = simulation.core.nodes().memory();
    simulation.restart();
    simulation.core.recall_nodes(memory);
    let refusals =
        |core: &Scheduler| ["gpu=4", "cpu=32"].map(|request| job("root", request).refusal(core));
    assert_eq!(refusals(&simulation.core), [None, None]);
    let pod = simulation.submit(&job("root", "gpu=4"));
    simulation.run(10);
    assert_eq!(simulation.cause(pod), Cause::NoRoom);
    simulation.run(15);
    assert_eq!(
        refusals(&simulation.core),
        [
            Some(Cause::UnknownResource),
            Some(Cause::ExceedsMaxAllocation)
        ]
    );
    assert_eq!(simulation.cause(pod), Cause::UnknownResource);
    simulation.set_node(node("a", "cpu=8 gpu=4"));
    simulation.run(2);
    assert!(simulation.is_bound(pod));
}

#[test]
fn lasting_taints_refuse_and_passing_ones_only_hold() {
    let tainted = |name, size, key: &str| NodeSpec {
        taints: vec![Taint {
            key: key.into(),
            value: "x".into(),
            effect: "NoSchedule".into(),
        }],
        ..node(name, size)
    };
    let cluster = [
        tainted("gpu", "cpu=4 gpu=1", "dedicated"),
        tainted("big", "cpu=64", "node.kubernetes.io/disk-pressure"),
    ];
    let mut simulation = Simulation::new(0, cluster, &[]);
    let mut tolerant = job("root", "gpu=1");
    assert_eq!(tolerant.refusal(&simulation.core), Some(Cause::NoNodeFits));
    let toleration = Toleration {
        key: "dedicated".into(),
        operator: "Exists".into(),
        ..Toleration::default()
    };
    std::sync::Arc::make_mut(&mut tolerant.demand)
        .constraint
        .tolerations
        .push(toleration);
    assert_eq!(tolerant.refusal(&simulation.core), None);
    let large = simulation.submit(&job("root", "cpu=64"));
    simulation.run(1);
    assert_eq!(simulation.cause(large), Cause::NoNodes);
}

#[test]
fn every_affinity_operator_is_honoured() {
    let simulation = Simulation::new(0, [labelled(node("a", "cpu=1"), "generation", "5")], &[]);
    let fits = |key: &str, operator, value: &str| {
        let mut job = job("root", "cpu=1");
        let wanted = Requirement {
            key: key.into(),
            operator,
            values: vec![value.into()],
        };
        std::sync::Arc::make_mut(&mut job.demand).constraint.terms = vec![Term {
            match_expressions: vec![wanted],
            ..Term::default()
        }];
        job.refusal(&simulation.core).is_none()
    };
    for (operator, met, unmet) in [
        (Operator::In, "5", "6"),
        (Operator::NotIn, "6", "5"),
        (Operator::Gt, "4", "5"),
        (Operator::Lt, "6", "5"),
    ] {
        assert!(
            fits("generation", operator, met) && !fits("generation", operator, unmet),
            "{operator:?}"
        );
    }
    assert!(fits("generation", Operator::Exists, "") && !fits("other", Operator::Exists, ""));
    assert!(
        fits("other", Operator::DoesNotExist, "")
            && !fits("generation", Operator::DoesNotExist, "")
    );
}

#[test]
fn no_unit_is_lost_to_rounding() {
    for capacity in ["1w", "33.3%"] {
        let spec = format!("capacity: {{default: {capacity}}}, maxCapacity: {{default: 1%}}");
        let simulation = Simulation::new(
            0,
            nodes(1, "gpu=3"),
            &["root.a", "root.b", "root.c"].map(|name| (name, spec.as_str())),
        );
        for name in ["root.a", "root.b", "root.c"] {
            let figures = simulation.core.queue_view(name).unwrap().total;
            assert_eq!(
                (gpus(&figures.guaranteed), gpus(&figures.ceiling)),
                (1, 1),
                "{name} at {capacity}"
            );
        }
    }
}

#[test]
fn a_bad_queue_harms_no_other_and_says_what_is_wrong() {
    let queues = [
        ("root.a", "capacity: {default: 90%, typo.io/gpu: 1}"),
        ("root.b", "capacity: {default: 60%}"),
        ("root.c", "aliases: [a]"),
        ("root.lost.child", ""),
    ];
    let mut simulation = Simulation::new(0, nodes(1, "cpu=10"), &queues);
    let [orphan, sound] =
        ["root.lost.child", "root.b"].map(|queue| simulation.submit(&job(queue, "cpu=1")));
    simulation.run(1);
    let findings = |name| {
        simulation
            .core
            .queue_view(name)
            .unwrap()
            .findings
            .iter()
            .map(|finding| finding.kind)
            .collect::<Vec<_>>()
    };
    assert_eq!(findings("root.a"), ["Overcommitted", "UnknownResource"]);
    assert_eq!(findings("root.c"), ["NoShare", "AmbiguousName"]);
    assert_eq!(findings("root.lost.child"), ["ParentMissing"]);
    assert_eq!(
        simulation
            .core
            .queue_view("root.a")
            .unwrap()
            .total
            .guaranteed
            .to_string(),
        "6 cpu"
    );
    assert!(simulation.is_bound(sound) && simulation.cause(orphan) == Cause::QueueNotReady);
    simulation.set_queue("root.lost", "");
    simulation.run(1);
    assert!(simulation.is_bound(orphan));
}

#[test]
fn a_started_application_keeps_its_queue_and_its_ancestors_limits() {
    let mut simulation = Simulation::new(
        0,
        nodes(1, "cpu=10"),
        &[("root.a", "maxCapacity: {cpu: 2}"), ("root.a.x", "")],
    );
    let worker = job("root.a.x", "cpu=1").app("started");
    simulation.submit(&worker);
    simulation.run(1);
    simulation.delete_queue("root.a.x");
    let later = simulation.submit_many(2, &worker);
    let newcomer = simulation.submit(&job("root.a.x", "cpu=1"));
    simulation.run(1);
    assert!(simulation.is_bound(later[0]));
    assert_eq!(
        [simulation.cause(later[1]), simulation.cause(newcomer)],
        [Cause::QueueFull, Cause::UnknownQueue]
    );
}

#[test]
fn a_cordoned_node_counts_for_what_queued_pods_hold_on_it() {
    let mut simulation = Simulation::new(0, nodes(1, "cpu=10"), &[]);
    simulation.submit(&job("root", "cpu=3"));
    simulation.run(1);
    simulation.set_node(NodeSpec {
        health: Health::Cordoned,
        ..node("n0", "cpu=10")
    });
    simulation.run(1);
    let figures = simulation.core.queue_view("root").unwrap().total;
    assert_eq!(
        [
            figures.guaranteed.to_string(),
            figures.max_allocation.to_string()
        ],
        ["3 cpu", "10 cpu"]
    );
}

#[test]
fn past_the_limit_on_queues_it_is_the_newest_that_is_out_of_use() {
    let mut simulation = Simulation::new(0, nodes(1, "cpu=8"), &[]);
    // The newest has the name that sorts first.
    for number in 0..=MAX_QUEUES {
        let spec = QueueSpec {
            created: Time((MAX_QUEUES - number) as u64),
            ..QueueSpec::default()
        };
        simulation
            .core
            .set_queue(&format!("root.q{number}"), Some(Ok(spec)));
    }
    let unsound = |core: &mut Scheduler| {
        core.settle();
        let unsound = core
            .tree()
            .iter()
            .filter(|queue| queue.standing != Standing::Sound);
        unsound
            .map(|queue| queue.path.to_string())
            .collect::<Vec<_>>()
    };
    assert_eq!(unsound(&mut simulation.core), ["root.q0"]);
    simulation.core.set_queue("root.q7", None);
    assert_eq!(unsound(&mut simulation.core), Vec::<String>::new());
}
