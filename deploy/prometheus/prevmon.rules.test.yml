# promtool test rules prevmon.rules.test.yml
rule_files: [prevmon.rules.yml]
evaluation_interval: 1m

tests:
  - name: two workers raise one alert, which ends with the daemon's
    interval: 1m
    input_series:
      - series: prevmon_alert_firing{instance="a",monitor="m",segment="all",alert="change",kind="change",class="spam"}
        values: _ 1 1 stale
      - series: prevmon_alert_firing{instance="b",monitor="m",segment="all",alert="change",kind="change",class="spam"}
        values: _ 1 1 stale
    alert_rule_test:
      - {eval_time: 0m, alertname: PrevalenceChanged}
      - eval_time: 2m
        alertname: PrevalenceChanged
        exp_alerts:
          - exp_labels: {severity: warning, monitor: m, segment: all, alert: change, kind: change, class: spam}
            exp_annotations:
              summary: "m: the share of spam in all has changed"
              description: "`prevmon alerts` says from what to what, and since when."
      - {eval_time: 4m, alertname: PrevalenceChanged}

  - name: each kind of alert has its own rule
    interval: 1m
    input_series:
      - {series: 'prevmon_alert_firing{kind="threshold"}', values: 1 stale}
      - {series: 'prevmon_alert_firing{kind="misfit"}', values: _ 1 stale}
      - {series: 'prevmon_alert_firing{kind="stale"}', values: _ _ 1 stale}
      - {series: 'prevmon_alert_firing{kind="rejects"}', values: _ _ _ 1 stale}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing", alertname!="PrevmonDown"})
        eval_time: 0m
        exp_samples: [{labels: '{alertname="PrevalencePastThreshold"}', value: 1}]
      - {expr: *firing, eval_time: 1m, exp_samples: [{labels: '{alertname="PrevalenceEstimateUntrusted"}', value: 1}]}
      - {expr: *firing, eval_time: 2m, exp_samples: [{labels: '{alertname="PrevmonEventsStopped"}', value: 1}]}
      - {expr: *firing, eval_time: 3m, exp_samples: [{labels: '{alertname="PrevmonEventsRefused"}', value: 1}]}
      - {expr: *firing, eval_time: 4m}

  - name: a misfit casts doubt only on a segment that does not rest on labels
    interval: 1m
    input_series:
      - {series: 'prevmon_alert_firing{instance="a",monitor="m",segment="eu",alert="misfit",kind="misfit"}', values: 1}
      - {series: 'prevmon_alert_firing{instance="a",monitor="m",segment="us",alert="misfit",kind="misfit"}', values: 1}
      - {series: 'prevmon_estimate_basis{instance="a",monitor="m",segment="eu",quantifier="auto",basis="labels"}', values: 1}
      - {series: 'prevmon_estimate_basis{instance="a",monitor="m",segment="eu",quantifier="hdy",basis="labels"}', values: 0}
      - {series: 'prevmon_estimate_basis{instance="a",monitor="m",segment="us",quantifier="auto",basis="labels"}', values: 0}
    promql_expr_test:
      - expr: count by (alertname, segment) (ALERTS{alertstate="firing"})
        eval_time: 0m
        exp_samples:
          - {labels: '{alertname="PrevalenceReferenceOutdated",segment="eu"}', value: 1}
          - {labels: '{alertname="PrevalenceEstimateUntrusted",segment="us"}', value: 1}

  - name: labels lapse into a hedge, and come back
    interval: 1m
    input_series:
      - {series: 'prevmon_estimate_basis{monitor="m",segment="all",basis="labels"}', values: 1x9 0x19 1x9}
      - {series: 'prevmon_estimate_basis{monitor="m",segment="all",basis="hedged"}', values: 0x9 1x19 0x9}
      - {series: 'prevmon_estimate_basis{monitor="m",segment="eu",basis="hedged"}', values: 1x39}
      - {series: 'prevmon_estimate_basis{monitor="never labelled",segment="all",basis="labels"}', values: 0x39}
    promql_expr_test:
      - {expr: *firing, eval_time: 20m}
      - expr: *firing
        eval_time: 26m
        exp_samples:
          - {labels: '{alertname="PrevalenceEstimateHedged"}', value: 1}
          - {labels: '{alertname="PrevalenceLabelsLapsed"}', value: 1}
      - {expr: *firing, eval_time: 31m}

  - name: a rule that stays blind raises one alert, and one that warms up or recovers none
    interval: 1m
    input_series:
      - {series: 'prevmon_alert_blind{instance="a",alert="stays",segment="all"}', values: 1x70}
      - {series: 'prevmon_alert_blind{instance="b",alert="stays",segment="all"}', values: 1x70}
      - {series: 'prevmon_alert_warming_up{instance="a",alert="stays",segment="all"}', values: 0x70}
      - {series: 'prevmon_alert_warming_up{instance="b",alert="stays",segment="all"}', values: 0x70}
      - {series: 'prevmon_alert_segments{instance="a",alert="stays",state="blind"}', values: 9x70}
      - {series: 'prevmon_alert_blind{alert="warms",segment="all"}', values: 1x70}
      - {series: 'prevmon_alert_warming_up{alert="warms",segment="all"}', values: 1x70}
      - {series: 'prevmon_alert_blind{alert="recovers",segment="all"}', values: 1x30 0 1x38}
      - {series: 'prevmon_alert_warming_up{alert="recovers",segment="all"}', values: 0x70}
      - {series: 'prevmon_alert_segments{alert="in every segment",state="blind"}', values: 9x70}
      - {series: 'prevmon_alert_segments{alert="in every segment",state="watching"}', values: 0x70}
      - {series: 'prevmon_alert_segments{alert="in some",state="blind"}', values: 8x70}
      - {series: 'prevmon_alert_segments{alert="in some",state="watching"}', values: 1x70}
    promql_expr_test:
      - expr: &blind count by (alert) (ALERTS{alertstate="firing", alertname="PrevmonRuleBlind"})
        eval_time: 59m
      - expr: *blind
        eval_time: 65m
        exp_samples:
          - {labels: '{alert="stays"}', value: 1}
          - {labels: '{alert="in every segment"}', value: 1}

  - name: events that keep coming ahead of a still watermark fire, and a stray does not
    interval: 1m
    input_series:
      - {series: 'prevmon_events_ahead{monitor="held"}', values: 0+1x40}
      - {series: 'prevmon_watermark_timestamp_seconds{monitor="held"}', values: 0x40}
      - {series: 'prevmon_events_ahead{monitor="stray"}', values: 0 1x39}
      - {series: 'prevmon_watermark_timestamp_seconds{monitor="stray"}', values: 0x40}
      - {series: 'prevmon_events_ahead{monitor="moving"}', values: 0+1x40}
      - {series: 'prevmon_watermark_timestamp_seconds{monitor="moving"}', values: 0+60x40}
    promql_expr_test:
      - expr: count by (monitor) (ALERTS{alertstate="firing", alertname="PrevmonEventsAhead"})
        eval_time: 40m
        exp_samples: [{labels: '{monitor="held"}', value: 1}]

  - name: a restart is no outage, and an outage is
    interval: 1m
    input_series:
      - {series: 'up{job="prevmon",instance="a"}', values: 1 0 1 1 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: PrevmonDown}
      - eval_time: 6m
        alertname: PrevmonDown
        exp_alerts:
          - exp_labels: {severity: critical, job: prevmon, instance: a}
            exp_annotations: {summary: prevmon cannot be scraped}

  - name: a job without a target is down
    interval: 1m
    alert_rule_test:
      - eval_time: 3m
        alertname: PrevmonDown
        exp_alerts:
          - exp_labels: {severity: critical, job: prevmon}
            exp_annotations: {summary: prevmon cannot be scraped}

  - name: a healthy daemon that works off a backlog raises nothing
    interval: 1m
    input_series:
      - {series: 'up{job="prevmon"}', values: 1x40}
      - {series: prevmon_stalled, values: 0x40}
      - {series: prevmon_database_up, values: 1x38 0 1}
      - {series: prevmon_reload_failed, values: 0x40}
      - {series: 'prevmon_source_up{source="s"}', values: 1x38 0 1}
      - {series: 'prevmon_source_backlog_bytes{source="s"}', values: 900000000-1000000x40}
      - {series: 'prevmon_source_backlog_messages{source="q"}', values: 10+10x40}
      - {series: 'prevmon_source_gaps_total{source="s"}', values: 3x40}
      - {series: prevmon_evaluation_last_success_timestamp_seconds, values: 0+60x40}
      - {series: prevmon_evaluation_failures_total, values: 0x35 1x4}
      - {series: prevmon_quantifier_failures_total, values: 7x40}
      - {series: prevmon_notifications_waiting, values: 0x38 1 0}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 40m}

  - name: every fault of the daemon raises its alert
    interval: 1m
    input_series:
      - {series: prevmon_stalled, values: 1x40}
      - {series: prevmon_database_up, values: 0x40}
      - {series: prevmon_reload_failed, values: 1x40}
      - {series: 'prevmon_source_up{source="s"}', values: 0x40}
      - {series: 'prevmon_source_backlog_bytes{source="s"}', values: 60000000+1000000x40}
      - {series: 'prevmon_source_backlog_messages{source="q"}', values: 200000+1000x40}
      - {series: 'prevmon_source_gaps_total{source="s"}', values: 0x30 1x9}
      - {series: prevmon_evaluation_last_success_timestamp_seconds, values: 60x40}
      - {series: prevmon_evaluation_failures_total, values: 0+1x40}
      - {series: prevmon_quantifier_failures_total, values: 0x30 1x9}
      - {series: prevmon_notifications_waiting, values: 2x40}
      - {series: 'prevmon_problem{kind="no_file"}', values: 1x40}
      - {series: 'prevmon_problem{kind="old_data"}', values: 1x40}
      - {series: 'prevmon_problem{kind="catching_up"}', values: 1x40}
    promql_expr_test:
      - expr: *firing
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="PrevmonStalled"}', value: 1}
          - {labels: '{alertname="PrevmonDatabaseDown"}', value: 1}
          - {labels: '{alertname="PrevmonReloadRefused"}', value: 1}
          - {labels: '{alertname="PrevmonSourceDown"}', value: 1}
          - {labels: '{alertname="PrevmonNoFile"}', value: 1}
          - {labels: '{alertname="PrevmonEventsOld"}', value: 1}
          - {labels: '{alertname="PrevmonFallingBehind"}', value: 2}
          - {labels: '{alertname="PrevmonEventsLost"}', value: 1}
          - {labels: '{alertname="PrevmonEvaluationLate"}', value: 1}
          - {labels: '{alertname="PrevmonEvaluationFailing"}', value: 1}
          - {labels: '{alertname="PrevmonQuantifierFailing"}', value: 1}
          - {labels: '{alertname="PrevmonNotificationsStuck"}', value: 1}
