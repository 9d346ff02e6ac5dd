"""Each kind of rule, and its `RuleConfig`. `prevmon --help` reads this, so it imports nothing."""

RULES = {
    "change": "monitor.alerts.rules.change.rule:ChangeConfig",
    "threshold": "monitor.alerts.rules.threshold:ThresholdConfig",
    "misfit": "monitor.alerts.rules.misfit:MisfitConfig",
    "stale": "monitor.alerts.rules.stale:StaleConfig",
    "rejects": "monitor.alerts.rules.rejects:RejectsConfig",
}
