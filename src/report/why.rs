//! The answer to "why is my pod waiting?".

use std::{cmp::Reverse, fmt};

use serde::Serialize;

use super::{age, apps, clean, table};
use crate::{
    Name,
    queues::path,
    resources::Resource,
    scheduler::{App, Ask, Cause, Explanation, Figures, PodState, PodUid, Scheduler, Tenancy},
    time::Time,
};

const HOLDERS_SHOWN: usize = 5;

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer {
    /// Such as `pod ml/train-7`.
    pub subject: String,
    /// Waiting, Running, Released, Ended, Unmanaged, Refused, `WouldWait` or `WouldStart`.
    pub state: &'static str,
    /// The rest of a sentence that starts with the subject.
    #[serde(skip)]
    pub headline: String,
    pub queue: Option<Name>,
    pub reason: Option<String>,
    pub message: Option<String>,
    pub limit: Option<Limit>,
    /// Counted from 1.
    pub place_in_line: Option<usize>,
    pub holders: Vec<Holder>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Limit {
    queue: Name,
    resource: Resource,
    asked: String,
    used: String,
    allowed: String,
    /// Unset if there is enough in all, but not where it is needed.
    to_free: Option<String>,
}

#[derive(Debug, Serialize)]
pub struct Holder {
    app: String,
    user: Name,
    queue: Name,
    holds: String,
}

impl Answer {
    pub fn new(subject: String, state: &'static str, headline: impl Into<String>) -> Self {
        Answer {
            subject,
            state,
            headline: headline.into(),
            ..Answer::default()
        }
    }

    /// `text` is `Reason: sentence`.
    pub fn because(self, text: &str) -> Self {
        let (reason, message) = text
            .split_once(": ")
            .map_or((None, text), |(reason, message)| {
                (Some(reason.to_owned()), message)
            });
        Answer {
            reason,
            message: Some(message.into()),
            ..self
        }
    }

    /// Adds the limit in the way, and the applications in the model that hold most of what it
    /// limits.
    pub fn limited_by(
        mut self,
        core: &Scheduler,
        figures: &Figures,
        only: impl Fn(&App) -> bool,
    ) -> Self {
        let Figures {
            queue,
            resource,
            asked,
            used,
            limit,
            ..
        } = figures;
        let mut rows = apps(core, |_, path| path::is_within(path, queue));
        rows.retain(|row| row.app.used.get(resource) > 0 && only(row.app));
        rows.sort_by_key(|row| Reverse(row.app.used.get(resource)));
        self.notes.extend(
            rows.len()
                .checked_sub(HOLDERS_SHOWN)
                .filter(|more| *more > 0)
                .map(|more| format!("{more} smaller applications hold the rest.")),
        );
        let holders = rows.iter().take(HOLDERS_SHOWN).map(|row| Holder {
            app: format!("{}/{}", row.namespace, row.app.name),
            user: row.app.user.clone(),
            queue: row.queue.clone(),
            holds: format!(
                "{} {resource}",
                resource.abbreviate(row.app.used.get(resource))
            ),
        });
        self.holders = holders.collect();
        let to_free = used
            .saturating_add(*asked)
            .checked_sub(*limit)
            .filter(|short| *short > 0)
            .map(|short| resource.abbreviate(short));
        let [asked, used, allowed] =
            [asked, used, limit].map(|amount| resource.abbreviate(*amount));
        self.limit = Some(Limit {
            queue: queue.clone(),
            resource: resource.clone(),
            asked,
            used,
            allowed,
            to_free,
        });
        self
    }
}

/// `None` unless the model holds the pod in a queue.
pub fn about_pod(core: &Scheduler, subject: String, uid: PodUid) -> Option<Answer> {
    let pod = core.find_pod(uid)?;
    let tenancy = pod.info.tenancy()?;
    let queue = &tenancy.queue;
    let answer = if let Some(why) = core.explain(pod) {
        Answer {
            place_in_line: core.pods_ahead(pod).map(|ahead| ahead + 1),
            ..waiting(core, subject, tenancy, pod.info.created, &why)
        }
    } else if let Some(node) = pod.info.node() {
        let headline = match pod.state {
            PodState::Lost(_) => format!(
                "is not waiting: it is being deleted from node {node}, which is not Ready, and is \
                 no longer charged to queue {queue}."
            ),
            _ => format!("is not waiting: it is on node {node}, charged to queue {queue}."),
        };
        Answer::new(subject, "Running", headline)
    } else {
        let headline = format!(
            "was released from queue {queue}, and is charged to it, but kube-scheduler has not \
             placed it."
        );
        Answer::new(subject, "Released", headline)
    };
    Some(Answer {
        queue: Some(queue.clone()),
        ..answer
    })
}

/// `None` unless the ask is waiting for some slot.
pub fn about_ask(core: &Scheduler, subject: String, ask: &Ask) -> Option<Answer> {
    let why = core.explain_ask(ask)?;
    Some(Answer {
        queue: Some(ask.info.tenancy.queue.clone()),
        place_in_line: core.pods_ahead_of_ask(ask).map(|ahead| ahead + 1),
        ..waiting(core, subject, &ask.info.tenancy, ask.info.created, &why)
    })
}

fn waiting(
    core: &Scheduler,
    subject: String,
    tenancy: &Tenancy,
    since: Time,
    why: &Explanation,
) -> Answer {
    let waited = age(core.now().since(since));
    let headline = format!("has waited {waited} in queue {}.", tenancy.queue);
    let answer = Answer::new(subject, "Waiting", headline).because(&why.reason.to_string());
    let Some(figures) = &why.figures else {
        return answer;
    };
    answer.limited_by(core, figures, |app| match why.reason.cause {
        Cause::DriverShare => app.driver.is_some(),
        _ => !figures.of_user || app.user == tenancy.who.user,
    })
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{} {}", clean(&self.subject), clean(&self.headline))?;
        if let Some(message) = &self.message {
            writeln!(
                f,
                "{}",
                clean(
                    &self
                        .reason
                        .as_ref()
                        .map_or_else(|| message.clone(), |reason| format!("{reason}: {message}"))
                )
            )?;
        }
        let mut rows = Vec::new();
        if let Some(Limit {
            queue,
            resource,
            asked,
            used,
            allowed,
            to_free,
        }) = &self.limit
        {
            rows.push(vec![
                "  Limit:".into(),
                format!(
                    "{used} of {allowed} {resource} is in use in {queue}, and it needs {asked}"
                ),
            ]);
            rows.push(vec![
                "  To start:".into(),
                match to_free {
                    Some(short) => format!("{short} {resource} must come free"),
                    None => format!("enough {resource} must come free in one place, and it must be first in line"),
                },
            ]);
        }
        rows.extend(
            self.place_in_line
                .map(|place| vec!["  In line:".into(), format!("number {place} in its queue")]),
        );
        for (
            index,
            Holder {
                app,
                user,
                queue,
                holds,
            },
        ) in self.holders.iter().enumerate()
        {
            rows.push(vec![
                if index == 0 { "  Held by:" } else { "" }.into(),
                format!("{app} ({holds}; user {user}, queue {queue})"),
            ]);
        }
        f.write_str(&table(rows))?;
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "{}", clean(note)))
    }
}
