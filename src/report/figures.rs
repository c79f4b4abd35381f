//! A replay's figures as text.

use super::{clean, table};
use crate::simulate::{Figures, Waits};

const HEADER: [&str; 6] = [
    "JOBS",
    "MEAN WAIT",
    "WEIGHTED",
    "WITHIN GUARANTEE",
    "LONGEST",
    "SLOWDOWN",
];

pub fn figures_text(figures: &Figures) -> String {
    let resource = figures.resource.to_uppercase();
    let header = |title: &str| Vec::from_iter([title].into_iter().chain(HEADER).map(String::from));
    // A blank line would end the table's columns, so the parts are set apart by rows of empty
    // cells.
    let gap = vec![String::new(); HEADER.len() + 1];
    let mut rows = vec![header(""), row("All", &figures.overall)];
    for (title, groups) in [("QUEUE", &figures.by_queue), (&resource, &figures.by_size)] {
        rows.extend([gap.clone(), header(title)]);
        rows.extend(groups.iter().map(|group| row(&group.name, &group.waits)));
    }
    let mut text = table(rows) + "\n";
    for line in summary(figures) {
        text += &clean(&line);
        text += "\n";
    }
    text
}

fn row(name: &str, waits: &Waits) -> Vec<String> {
    let figures = [
        waits.mean_wait_minutes,
        waits.weighted_wait_minutes,
        waits.within_guarantee_wait_minutes,
        waits.longest_wait_minutes,
        waits.slowdown,
    ];
    let cells = figures.map(|figure| figure.map_or("-".into(), |figure| format!("{figure:.1}")));
    let start = [name.to_owned(), waits.jobs.to_string()];
    start.into_iter().chain(cells).collect()
}

fn summary(figures: &Figures) -> Vec<String> {
    let resource = &figures.resource;
    let mut lines = vec![format!(
        "{} of {} jobs finished. Waits are in minutes, and are weighted by {resource}.",
        figures.overall.jobs, figures.submitted
    )];
    lines.push(match figures.use_percent {
        Some(percent) => {
            format!("Use: {percent:.1}% of {resource}, while demand would fill the cluster.")
        }
        None => format!("Use: demand for {resource} never would have filled the cluster."),
    });
    if figures.evictions > 0 {
        lines.push(format!(
            "Evictions: {}, which lost {:.1}% of all running time.",
            figures.evictions, figures.lost_percent
        ));
    }
    let counts = [
        ("Ended by apps.maxLifetime", figures.cut_short),
        ("Never started", figures.never_started),
        (
            "Rows left out, whose submit time, duration or size is unknown",
            figures.incomplete_rows,
        ),
    ];
    for (what, count) in counts {
        if count > 0 {
            lines.push(format!("{what}: {count}."));
        }
    }
    for refusals in &figures.refused {
        lines.push(format!(
            "Refused with {}: {}. The first is on line {}: {}",
            refusals.cause, refusals.jobs, refusals.first_line, refusals.first_message
        ));
    }
    lines
}
