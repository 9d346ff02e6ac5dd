# Apart from the others, since a week of evaluations by the minute is slow.
rule_files: [prevmon.rules.yml]
evaluation_interval: 1h

tests:
  - name: a week of warming up is too long for hourly steps, and not for daily ones
    interval: 1h
    input_series:
      - {series: 'prevmon_alert_warming_up{monitor="hourly"}', values: 1x170}
      - {series: 'prevmon_window_step_seconds{monitor="hourly"}', values: 3600x170}
      - {series: 'prevmon_alert_warming_up{monitor="daily"}', values: 1x170}
      - {series: 'prevmon_window_step_seconds{monitor="daily"}', values: 86400x170}
      - {series: 'prevmon_alert_warming_up{monitor="twice"}', values: 1x50 0x50 1x68}
      - {series: 'prevmon_window_step_seconds{monitor="twice"}', values: 3600x170}
    promql_expr_test:
      - expr: &warming count by (monitor) (ALERTS{alertname="PrevmonRuleStillWarmingUp"})
        eval_time: 6d
      - {expr: *warming, eval_time: 169h, exp_samples: [{labels: '{monitor="hourly"}', value: 1}]}
