# promtool test rules prevmon.rules.faults.test.yml
# Each fault begins just after the scrape at 60 s, and must fire by 120 s.
rule_files: [prevmon.rules.yml]
evaluation_interval: 5s

tests:
  - name: a fault that stops the work fires within a minute
    interval: 15s
    input_series:
      - {series: 'up{job="prevmon",instance="a"}', values: 1x4 0x4}
      - {series: 'prevmon_stalled{instance="b"}', values: 0x4 1x4}
      # A read-only database may be found only by the next idle write, a scrape later.
      - {series: 'prevmon_database_up{instance="c"}', values: 1x5 0x3}
      - {series: 'prevmon_source_up{instance="d"}', values: 1x4 0x4}
      - {series: prevmon_seconds_without_progress, values: 0x4 15+15x4}
      - {series: prevmon_evaluation_failing, values: 0x6 1x2}
      - {series: prevmon_clock_in_doubt, values: 0x4 1x4}
      - {series: prevmon_watermark_timestamp_seconds, values: 0+15x4 60x4}
      - {series: 'prevmon_watermark_timestamp_seconds{monitor="jumped"}', values: 0x4 86400x4}
      - {series: 'prevmon_evaluation_last_success_timestamp_seconds{monitor="jumped"}', values: 0+15x9}
      - {series: prevmon_watermark_delay_seconds, values: 1x4 6+15x4}
      - {series: prevmon_events_total, values: 0+150x9}
      - {series: prevmon_events_late_total, values: 0x4 150+150x4}
      - {series: prevmon_events_early_total, values: 0x4 150+150x4}
      - {series: prevmon_notifications_waiting, values: 0x5 1x3}
    promql_expr_test:
      - expr: &firing count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60s
      - expr: *firing
        eval_time: 120s
        exp_samples:
          - {labels: '{alertname="PrevmonDown"}', value: 1}
          - {labels: '{alertname="PrevmonStalled"}', value: 1}
          - {labels: '{alertname="PrevmonDatabaseDown"}', value: 1}
          - {labels: '{alertname="PrevmonSourceDown"}', value: 1}
          - {labels: '{alertname="PrevmonNoProgress"}', value: 1}
          - {labels: '{alertname="PrevmonEvaluationFailing"}', value: 1}
          - {labels: '{alertname="PrevmonClockInDoubt"}', value: 1}
          - {labels: '{alertname="PrevmonWatermarkHeld"}', value: 1}
          - {labels: '{alertname="PrevmonWatermarkAhead"}', value: 1}
          - {labels: '{alertname="PrevmonEventsLate"}', value: 1}
          - {labels: '{alertname="PrevmonEventsEarly"}', value: 1}
          - {labels: '{alertname="PrevmonNotificationsStuck"}', value: 1}

  - name: a fault that is ridden out fires nothing
    interval: 15s
    input_series:
      - {series: 'up{job="prevmon"}', values: 1x4 0 1x6}
      - {series: prevmon_database_up, values: 1 0 1x9}
      - {series: prevmon_source_up, values: 1x4 0 1x6}
      - {series: prevmon_seconds_without_progress, values: 0x4 15 30 0x5}
      - {series: prevmon_clock_in_doubt, values: 0x4 1 0x6}
      # A scrape may fall between a sparse stream's event and the round that follows it.
      - {series: 'prevmon_watermark_timestamp_seconds{monitor="sparse"}', values: -3600x5 0x6}
      - {series: 'prevmon_watermark_delay_seconds{monitor="sparse"}', values: 0x4 3600 0x6}
      - {series: 'prevmon_watermark_timestamp_seconds{monitor="catching up"}', values: -900000+9000x12}
      - {series: 'prevmon_watermark_delay_seconds{monitor="catching up"}', values: 600x12}
      - {series: prevmon_events_total, values: 0+150x12}
      - {series: prevmon_events_late_total, values: 0+10x12}
      - {series: prevmon_events_early_total, values: 0x4 150x7}
      - {series: prevmon_notifications_waiting, values: 0x4 1 0x6}
    promql_expr_test:
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[3m])', eval_time: 165s}
