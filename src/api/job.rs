//! What an eviction does to a Job.

use k8s_openapi::api::batch::v1::{Job, PodFailurePolicyRule};

const DEFAULT_BACKOFF_LIMIT: i32 = 6;
/// What a container exits with when SIGKILL or SIGTERM ends it.
const KILLED_CODES: [i32; 2] = [137, 143];

/// Whether the Job is sure to replace so many evicted pods, rather than to fail.
pub fn survives_evictions(job: &Job, pods: usize) -> bool {
    let Some(spec) = &job.spec else { return false };
    // The first rule that matches decides, and one about exit codes matches only if the pod has
    // started.
    for rule in spec
        .pod_failure_policy
        .iter()
        .flat_map(|policy| &policy.rules)
    {
        match rule.action.as_str() {
            "Ignore" if matches_disruption(rule) => return true,
            "Ignore" => {}
            "Count" if matches_disruption(rule) || matches_kill(rule) => break,
            _ if matches_disruption(rule) || matches_kill(rule) => return false,
            _ => {}
        }
    }
    let failed = job
        .status
        .as_ref()
        .and_then(|status| status.failed)
        .unwrap_or(0);
    let evicted = i32::try_from(pods).unwrap_or(i32::MAX);
    // No index can have failed more often than the whole Job has.
    spec.backoff_limit_per_index
        .is_none_or(|limit| failed < limit)
        && failed.saturating_add(evicted) <= spec.backoff_limit.unwrap_or(DEFAULT_BACKOFF_LIMIT)
}

fn matches_disruption(rule: &PodFailurePolicyRule) -> bool {
    let mut conditions = rule.on_pod_conditions.iter().flatten();
    conditions.any(|condition| condition.type_ == "DisruptionTarget" && condition.status == "True")
}

fn matches_kill(rule: &PodFailurePolicyRule) -> bool {
    rule.on_exit_codes.as_ref().is_some_and(|codes| {
        let matches = |code| codes.values.contains(code) == (codes.operator == "In");
        KILLED_CODES.iter().any(matches)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const IGNORE: &str =
        "{action: Ignore, onPodConditions: [{type: DisruptionTarget, status: 'True'}]}";

    fn survives(spec: &str, failed: i32, pods: usize) -> bool {
        let job = format!("{{spec: {{template: {{}}, {spec}}}, status: {{failed: {failed}}}}}");
        survives_evictions(&serde_yaml::from_str(&job).unwrap(), pods)
    }

    #[test]
    fn evictions_count_against_the_backoff_limit() {
        assert!(survives("backoffLimit: 6", 2, 4));
        assert!(!survives("backoffLimit: 6", 3, 4));
        assert!(!survives("backoffLimit: 0", 0, 1));
        assert!(!survives("backoffLimit: 99, backoffLimitPerIndex: 0", 0, 4));
    }

    #[test]
    fn a_policy_that_ignores_disruptions_counts_unless_an_earlier_rule_fails_the_job() {
        let with_rules = |rules: &str| {
            survives(
                &format!("backoffLimit: 0, podFailurePolicy: {{rules: [{rules}]}}"),
                0,
                8,
            )
        };
        let fail_on = |codes| format!("{{action: FailJob, onExitCodes: {codes}}}, {IGNORE}");
        assert!(with_rules(IGNORE));
        assert!(with_rules(&fail_on("{operator: In, values: [42]}")));
        assert!(!with_rules(&fail_on("{operator: NotIn, values: [42]}")));
    }
}
