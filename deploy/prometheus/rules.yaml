# For any Prometheus that scrapes the servers as job="heedful".
# After a change, run scripts/prometheus-rule.sh, which copies this for the Prometheus operator.
groups:
  - name: heedful
    rules:
      - alert: HeedfulNoReadyReplica
        # Looking back an hour keeps a namespace in view when all of its pods have gone.
        expr: |
          (
            max by (namespace, job) (max_over_time(up{job="heedful"}[1h]))
            unless on (namespace, job) heedful_ready{job="heedful"} == 1
          )
          or absent_over_time(up{job="heedful"}[1h])
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of Heedful is ready.
          runbook: docs/runbook.md#heedfulnoreadyreplica

      - alert: HeedfulErrors
        expr: |
          sum by (namespace, job, model) (rate(heedful_priority_requests_total{job="heedful", code=~"INTERNAL|UNKNOWN"}[5m]))
          / sum by (namespace, job, model) (rate(heedful_priority_requests_total{job="heedful"}[5m]))
          > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.model }} fail inside the server."
          runbook: docs/runbook.md#heedfulerrors

      # Low-priority work is meant to wait, so the next three leave it out.
      - alert: HeedfulOverloaded
        expr: |
          sum by (namespace, job, model) (rate(heedful_priority_requests_total{job="heedful", priority!="low", code="RESOURCE_EXHAUSTED"}[5m]))
          / sum by (namespace, job, model) (rate(heedful_priority_requests_total{job="heedful", priority!="low"}[5m]))
          > 0.01
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.model }} are refused for overload."
          runbook: docs/runbook.md#heedfuloverloaded

      - alert: HeedfulSlowRequests
        expr: |
          histogram_quantile(0.95, sum by (namespace, job, model, le) (rate(
            heedful_priority_request_duration_seconds_bucket{job="heedful", priority!="low"}[5m]
          )))
          > 10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "One call in 20 to {{ $labels.model }} takes over {{ $value | humanizeDuration }}."
          runbook: docs/runbook.md#heedfulslowrequests

      - alert: HeedfulCacheFull
        expr: |
          avg_over_time(heedful_cache_usage_ratio{job="heedful"}[5m]) > 0.9
          unless avg_over_time(heedful_low_priority_ratio{job="heedful"}[5m]) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "The cache of {{ $labels.model }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full."
          runbook: docs/runbook.md#heedfulcachefull

      - alert: HeedfulFallbackBackend
        expr: heedful_model_info{job="heedful", backend="torch"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} serves {{ $labels.model }} on plain torch, which is slower."
          runbook: docs/runbook.md#heedfulfallbackbackend

      - alert: HeedfulReloadFailed
        expr: heedful_reload_failed{job="heedful"} == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} could not load its new models, and serves the old."
          runbook: docs/runbook.md#heedfulreloadfailed
