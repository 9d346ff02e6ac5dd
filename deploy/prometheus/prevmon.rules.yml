# Every worker serves the same estimates and alerts, so those rules drop `instance`.
groups:
  # These pass on the daemon's own alerts. Leave the group out if a [[notify]] table already
  # sends them to Alertmanager, or each arrives twice.
  - name: prevmon-drift
    rules:
      - alert: PrevalenceChanged
        expr: max without (instance) (prevmon_alert_firing{kind="change"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the share of {{ $labels.class }} in {{ $labels.segment }} has changed"
          description: "`prevmon alerts` says from what to what, and since when."

      - alert: PrevalencePastThreshold
        expr: max without (instance) (prevmon_alert_firing{kind="threshold"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the share of {{ $labels.class }} in {{ $labels.segment }} is past the level of {{ $labels.alert }}"

      # A misfit raises one of these two, by whether any quantifier rests on labels.
      - alert: PrevalenceEstimateUntrusted
        expr: |
          max without (instance) (prevmon_alert_firing{kind="misfit"}) == 1
          unless ignoring (alert, kind)
          max without (instance, quantifier, basis) (prevmon_estimate_basis{basis="labels"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the scores in {{ $labels.segment }} no longer fit the reference{{ with $labels.class }} for {{ . }}{{ end }}"
          description: "The estimate is hedged, or may be far off. Label a sample with `prevmon audit`, or renew the reference."

      - alert: PrevalenceReferenceOutdated
        expr: |
          max without (instance) (prevmon_alert_firing{kind="misfit"}) == 1
          and ignoring (alert, kind)
          max without (instance, quantifier, basis) (prevmon_estimate_basis{basis="labels"}) == 1
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.monitor }}: the scores in {{ $labels.segment }} no longer fit the reference{{ with $labels.class }} for {{ . }}{{ end }}"
          description: "An estimate that rests on labels corrects for this. Keep the labels coming."

      - alert: PrevmonEventsStopped
        expr: max without (instance) (prevmon_alert_firing{kind="stale"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: events have stopped in {{ $labels.segment }}"

      - alert: PrevmonEventsRefused
        expr: max without (instance) (prevmon_alert_firing{kind="rejects"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: too many records are refused"
          description: "`prevmon rejects` shows them, with the likely fix."

  # The daemon sends no alert for these. They watch only the whole stream.
  - name: prevmon-basis
    rules:
      - alert: PrevalenceEstimateHedged
        expr: max without (instance) (prevmon_estimate_basis{segment="all", basis="hedged"}) == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.monitor }}: the estimate of {{ $labels.quantifier }} is hedged{{ with $labels.class }} for {{ . }}{{ end }}"
          description: "The scores contradict the reference, so the interval is wider. Label a sample with `prevmon audit` to narrow it."

      - alert: PrevalenceLabelsLapsed
        expr: |
          max without (instance) (prevmon_estimate_basis{segment="all", basis="labels"}) == 0
          and
          max without (instance) (max_over_time(prevmon_estimate_basis{segment="all", basis="labels"}[1d])) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the estimate of {{ $labels.quantifier }} no longer rests on labels{{ with $labels.class }} for {{ . }}{{ end }}"
          description: "It did within the last day. Check that labels still arrive, and read the note in `prevmon history`."

  # A rule that cannot fire looks like a calm stream.
  - name: prevmon-blindness
    rules:
      # The second half is for a rule that watches only segments, and is blind in all of them.
      - alert: PrevmonRuleBlind
        expr: |
          max without (instance) (prevmon_alert_blind - prevmon_alert_warming_up) == 1
          or
          (
            max without (instance, state) (prevmon_alert_segments{state="blind"}) > 0
            unless max without (instance, state) (prevmon_alert_segments{state!="blind"}) > 0
            unless max without (instance, segment) (prevmon_alert_blind)
          )
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the rule {{ $labels.alert }} has been unable to fire for an hour"
          description: "The status page and `prevmon check` say why. Mend that, or remove the rule."

      # With short steps, warming up takes at most two days, after the first cycle of a given season.
      - alert: PrevmonRuleStillWarmingUp
        expr: |
          max without (instance) (min_over_time(prevmon_alert_warming_up[10d])) == 1
          and max without (instance) (prevmon_alert_warming_up) == 1
          and max without (instance) (prevmon_alert_warming_up offset 10d) == 1
          and on (monitor) prevmon_window_step_seconds <= 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the rule {{ $labels.alert }} has been warming up for ten days"
          description: "It cannot fire meanwhile. Its steps may hold too few events: see `prevmon check`."

  # What the daemon cannot report about itself. With a scrape every 15 seconds, whatever stops
  # the work fires within a minute. Lengthen `for` where a short outage should wake nobody.
  - name: prevmon-health
    interval: 5s
    rules:
      - alert: PrevmonDown
        expr: up{job="prevmon"} == 0 or absent(up{job="prevmon"})
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "prevmon cannot be scraped"

      - alert: PrevmonStalled
        expr: prevmon_stalled == 1
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "prevmon runs but makes no progress"

      - alert: PrevmonDatabaseDown
        expr: prevmon_database_up == 0
        for: 25s
        labels: {severity: critical}
        annotations:
          summary: "prevmon cannot use its database, so ingest waits and the estimates are old"

      - alert: PrevmonSourceDown
        expr: prevmon_source_up == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.monitor }}: source {{ $labels.source }} cannot be read"

      # These two pass on problems that the status page shows, and that no other rule sees.
      - alert: PrevmonNoFile
        expr: prevmon_problem{kind="no_file"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the path of source {{ $labels.source }} matches no file"

      - alert: PrevmonEventsOld
        expr: max without (instance) (prevmon_problem{kind="old_data"}) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: events arrive, but they are old, and so are the estimates"

      - alert: PrevmonNoProgress
        expr: prevmon_seconds_without_progress > 35
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: a read, a commit or an evaluation hangs or is overdue"

      - alert: PrevmonClockInDoubt
        expr: prevmon_clock_in_doubt == 1
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "The clock has jumped, or disagrees with the database's; the log says how"

      - alert: PrevmonWatermarkHeld
        expr: |
          max without (instance) (
            prevmon_watermark_delay_seconds > 5
            and prevmon_watermark_timestamp_seconds == prevmon_watermark_timestamp_seconds offset 15s
          )
        for: 15s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: a source or partition is not read to its end, so no window turns final"

      # By the daemon's clock too, since Prometheus's may be the wrong one.
      - alert: PrevmonWatermarkAhead
        expr: |
          max without (instance) (
            prevmon_watermark_timestamp_seconds > time() + 300
            > prevmon_evaluation_last_success_timestamp_seconds + 300
          )
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the watermark is in the future, so rules on the rate see no new event"
          description: "Check the clocks, then take it back with `prevmon monitors rewind`."

      - alert: PrevmonEventsLate
        expr: |
          sum without (instance) (irate(prevmon_events_late_total[2m]))
          > 0.5 * max without (instance) (irate(prevmon_events_total[2m]))
          > 0.2
        for: 20s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: most events of {{ $labels.source }} are behind the watermark, where alerts miss them"
          description: "Raise window.lateness, or take back a watermark that ran ahead with `prevmon monitors rewind`."

      - alert: PrevmonEventsEarly
        expr: |
          sum without (instance) (irate(prevmon_events_early_total[2m]))
          > 0.5 * max without (instance) (irate(prevmon_events_total[2m]))
          > 0.2
        for: 20s
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: most events of {{ $labels.source }} are ahead of the clock, so their windows wait"
          description: "Check the clocks of this machine and of the producer, and the monitor's timezone."

      # Also for a stream that is too thin for the two rules above.
      - alert: PrevmonEventsAhead
        expr: |
          max without (instance) (
            delta(prevmon_events_ahead[30m]) > 0
            and changes(prevmon_watermark_timestamp_seconds[30m]) == 0
          )
        for: 35m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: events come only far ahead of the rest, so no window turns final"
          description: "They are misdated, or the stream has come back far thinner and is not believed yet."

      - alert: PrevmonFallingBehind
        expr: |
          (prevmon_source_backlog_bytes > 50e6 and deriv(prevmon_source_backlog_bytes[15m]) > 0)
          or
          (prevmon_source_backlog_messages > 100e3 and deriv(prevmon_source_backlog_messages[15m]) > 0)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: the backlog of {{ $labels.source }} is large and growing"

      - alert: PrevmonEventsLost
        expr: max without (instance) (increase(prevmon_source_gaps_total[30m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: {{ $labels.source }} dropped entries before they were read"

      # Raise the 900 seconds if a monitor's schedule is slower than that.
      - alert: PrevmonEvaluationLate
        expr: time() - prevmon_evaluation_last_success_timestamp_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: no evaluation has ended well for 15 minutes"

      - alert: PrevmonEvaluationFailing
        expr: prevmon_evaluation_failing == 1 or increase(prevmon_evaluation_failures_total[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: evaluations keep failing; the log says why"

      - alert: PrevmonQuantifierFailing
        expr: increase(prevmon_quantifier_failures_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.monitor }}: quantifier {{ $labels.quantifier }} fails; the log says why"

      - alert: PrevmonNotificationsStuck
        expr: max without (instance) (prevmon_notifications_waiting) > 0
        for: 30s
        labels: {severity: warning}
        annotations:
          summary: "Notifications for {{ $labels.receiver }} are not being delivered"

      - alert: PrevmonReloadRefused
        expr: prevmon_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "prevmon refused its new configuration, and a restart would fail on it"
