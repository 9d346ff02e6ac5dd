# Apart from the others, since ten days of evaluations by the minute are slow.
rule_files: [prevmon.rules.yml]
evaluation_interval: 1h

tests:
  - name: ten days of warming up are too long for hourly steps, and not for daily ones
    interval: 1h
    input_series:
      - {series: 'prevmon_alert_warming_up{monitor="hourly"}', values: 1x242}
      - {series: 'prevmon_window_step_seconds{monitor="hourly"}', values: 3600x242}
      - {series: 'prevmon_alert_warming_up{monitor="daily"}', values: 1x242}
      - {series: 'prevmon_window_step_seconds{monitor="daily"}', values: 86400x242}
      - {series: 'prevmon_alert_warming_up{monitor="twice"}', values: 1x50 0x50 1x140}
      - {series: 'prevmon_window_step_seconds{monitor="twice"}', values: 3600x242}
    promql_expr_test:
      - expr: &warming count by (monitor) (ALERTS{alertname="PrevmonRuleStillWarmingUp"})
        eval_time: 9d
      - {expr: *warming, eval_time: 241h, exp_samples: [{labels: '{monitor="hourly"}', value: 1}]}
