# Prometheus rules. Each one's `runbook` is the page of the manual that says what to do.
groups:
  - name: streamgom
    rules:
      - alert: StreamgomProblem
        # The workers have already waited to see that it lasts. The severity comes with the kind.
        expr: max by (pipeline, kind, severity) (streamgom_problem) > 0
        annotations:
          summary: "{{ $labels.pipeline }} has the problem {{ $labels.kind }}. `streamgom status` gives its cause and cure."
          runbook: docs/tasks/check-the-service.md#problems

      - alert: StreamgomWorkerStalled
        expr: streamgom_progress_age_seconds > 120
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A {{ $labels.role }} of {{ $labels.pipeline }} makes no progress."
          runbook: docs/tasks/results-have-stopped.md#a-worker-is-stuck

      - alert: StreamgomRoleMissing
        # Replayers scale to zero, so their absence means nothing.
        expr: |
          group by (pipeline, role) (last_over_time(streamgom_progress_age_seconds{role!="replayer"}[6h]))
          unless group by (pipeline, role) (streamgom_progress_age_seconds)
        for: 30s
        # A process that exits at each start is seen now and then.
        keep_firing_for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No {{ $labels.role }} of {{ $labels.pipeline }} is running."
          runbook: docs/tasks/results-have-stopped.md#a-role-is-missing

      - alert: StreamgomSinkFailing
        expr: sum by (pipeline, sink) (rate(streamgom_sink_failures_total[5m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} keeps retrying its writes to {{ $labels.sink }}."
          runbook: docs/tasks/results-have-stopped.md#a-server-is-down

      - alert: StreamgomCheckpointsStopped
        expr: |
          sum by (pipeline) (increase(streamgom_checkpoint_seconds_count[15m])) == 0
          and sum by (pipeline) (increase(streamgom_shuffle_bytes_total[15m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.pipeline }} takes events in, but its reducers save no state."
          runbook: docs/tasks/results-have-stopped.md#a-worker-is-stuck

      - alert: StreamgomFallingBehind
        expr: |
          sum by (pipeline) (streamgom_input_lag_records) > 1e6
          and sum by (pipeline) (streamgom_input_lag_records)
            > sum by (pipeline) (streamgom_input_lag_records offset 10m)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pipeline }} is {{ $value | humanize }} records behind, and losing ground."
          runbook: docs/tasks/size-the-service.md#it-falls-behind

      - alert: StreamgomWatermarkStuck
        expr: |
          min by (pipeline) (streamgom_watermark_seconds)
            == min by (pipeline) (streamgom_watermark_seconds offset 15m)
          and sum by (pipeline) (rate(streamgom_records_total{outcome="events"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Events reach {{ $labels.pipeline }}, but its watermark stands still, so no result closes."
          runbook: docs/tasks/results-have-stopped.md#the-watermark-stands-still

      - alert: StreamgomRecordsSetAside
        expr: |
          sum by (pipeline, outcome) (rate(streamgom_records_total{outcome=~"late|rejected"}[10m]))
          / on (pipeline) group_left sum by (pipeline) (rate(streamgom_records_total[10m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the records of {{ $labels.pipeline }} are {{ $labels.outcome }}."
          runbook: docs/tasks/records-are-set-aside.md

      - alert: StreamgomLateAfterIdle
        expr: sum by (pipeline) (increase(streamgom_behind_watermark_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A partition of {{ $labels.pipeline }} woke with events from behind the watermark."
          runbook: docs/tasks/events-arrive-late.md

      - alert: StreamgomRepairStuck
        expr: |
          max by (pipeline) (streamgom_repair_events{state="waiting"}) > 0
          and max by (pipeline) (streamgom_repair_events{state="repaired"})
            == max by (pipeline) (streamgom_repair_events{state="repaired"} offset 15m)
        # An event waits until its session is final, so keep this above the job's gap.
        for: 45m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} late events of {{ $labels.pipeline }} wait, and none gets repaired."
          runbook: docs/tasks/events-arrive-late.md#repair-does-not-keep-up

      - alert: StreamgomReplayFailed
        expr: max by (pipeline) (streamgom_tasks{state="failed"}) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replay tasks of {{ $labels.pipeline }} have used up their retries."
          runbook: docs/tasks/feed-files.md#a-task-has-failed

      - alert: StreamgomFilesRefused
        expr: max by (pipeline) (streamgom_refused_files) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} files dropped for {{ $labels.pipeline }} are not being read."
          runbook: docs/tasks/feed-files.md#a-file-is-refused

      - alert: StreamgomHotKey
        expr: max by (pipeline, partition) (streamgom_hot_key_share) > 0.5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "One key brings {{ $value | humanizePercentage }} of the events of partition {{ $labels.partition }} of {{ $labels.pipeline }}."
          runbook: docs/tasks/size-the-service.md#one-key-is-very-busy

      - alert: StreamgomRebalancingOften
        expr: max by (pipeline, role) (increase(streamgom_rebalances_total{role!="replayer"}[15m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.role }}s of {{ $labels.pipeline }} keep handing their partitions round."
          runbook: docs/tasks/size-the-service.md#workers-keep-rebalancing
