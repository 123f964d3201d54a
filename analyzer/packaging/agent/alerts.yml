groups:
  - name: poolwatch
    rules:
      - alert: PoolwatchFinding
        expr: poolwatch_finding > 0
        for: 1m
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.kind }} in {{ $labels.program }} on {{ $labels.machine }}: {{ $labels.culprit }}"
      - alert: PoolwatchNotWatching
        expr: poolwatch_watching == 0 or time() - poolwatch_last_look_timestamp_seconds > 60
        for: 5m
        labels:
          severity: warning
      - alert: PoolwatchCannotSee
        expr: >
          poolwatch_unreadable_processes > 0
          or (poolwatch_process_blind == 1 unless on (instance, service, program) poolwatch_finding)
        for: 15m
        labels:
          severity: warning
