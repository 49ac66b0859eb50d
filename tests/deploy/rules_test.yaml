# For `promtool test rules`. Samples are a minute apart; `0+60x20` counts one a second for 20 minutes.
rule_files:
  - ../../deploy/prometheus/rules.yaml

tests:
  - name: one replica is enough, until it too stops being ready
    interval: 1m
    input_series:
      - {series: 'up{job="heedful", namespace="a", instance="1"}', values: 0x20}
      - {series: 'up{job="heedful", namespace="a", instance="2"}', values: 1x20}
      - {series: 'heedful_ready{job="heedful", namespace="a", instance="2"}', values: 1x4 0 1x3 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: HeedfulNoReadyReplica}
      - {eval_time: 5m, alertname: HeedfulNoReadyReplica} # a blip
      - eval_time: 12m
        alertname: HeedfulNoReadyReplica
        exp_alerts: &none-ready
          - exp_labels: {severity: critical, job: heedful, namespace: a}
            exp_annotations: &none-ready-text
              summary: No replica of Heedful is ready.
              runbook: docs/runbook.md#heedfulnoreadyreplica

  - name: a crash loop, by turns down and loading, is one unbroken alert
    interval: 1m
    input_series:
      - {series: 'up{job="heedful", namespace="a"}', values: 1 0 1 0 1}
      - {series: 'heedful_ready{job="heedful", namespace="a"}', values: 0 stale 0 stale 0}
    alert_rule_test:
      - {eval_time: 3m, alertname: HeedfulNoReadyReplica, exp_alerts: *none-ready}

  - name: a healthy namespace does not hide one whose pods have all gone
    interval: 1m
    input_series:
      - {series: 'up{job="heedful", namespace="a"}', values: 1 1 stale}
      - {series: 'heedful_ready{job="heedful", namespace="a"}', values: 1 1 stale}
      - {series: 'up{job="heedful", namespace="b"}', values: 1x20}
      - {series: 'heedful_ready{job="heedful", namespace="b"}', values: 1x20}
    alert_rule_test:
      - {eval_time: 20m, alertname: HeedfulNoReadyReplica, exp_alerts: *none-ready}

  - name: nothing was ever scraped
    interval: 1m
    alert_rule_test:
      - eval_time: 3m
        alertname: HeedfulNoReadyReplica
        exp_alerts:
          - {exp_labels: {severity: critical, job: heedful}, exp_annotations: *none-ready-text}

  - name: only lasting failures of the server's own are errors
    interval: 1m
    input_series:
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="broken", code="OK"}', values: 0+90x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="broken", code="INTERNAL"}', values: 0+10x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="rare", code="OK"}', values: 0+999x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="rare", code="INTERNAL"}', values: 0+1x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="burst", code="OK"}', values: 0+60x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="burst", code="INTERNAL"}', values: 0x2 50x17}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="misused", code="INVALID_ARGUMENT"}', values: 0+60x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="idle", code="INTERNAL"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: HeedfulErrors}
      - {eval_time: 20m, alertname: HeedfulOverloaded}
      - eval_time: 8m
        alertname: HeedfulErrors
        exp_alerts:
          - exp_labels: {severity: critical, job: heedful, model: broken}
            exp_annotations:
              summary: 10% of calls to broken fail inside the server.
              runbook: docs/runbook.md#heedfulerrors

  - name: overload must outlast what the autoscaler needs, and not be of low priority
    interval: 1m
    input_series:
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="busy", code="OK"}', values: 0+75x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="busy", code="RESOURCE_EXHAUSTED"}', values: 0+25x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="spike", code="OK"}', values: 0+75x20}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="normal", model="spike", code="RESOURCE_EXHAUSTED"}', values: 0+25x4 100x15}
      - {series: 'heedful_priority_requests_total{job="heedful", priority="low", model="spike", code="RESOURCE_EXHAUSTED"}', values: 0+900x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: HeedfulOverloaded}
      - {eval_time: 12m, alertname: HeedfulErrors}
      - eval_time: 12m
        alertname: HeedfulOverloaded
        exp_alerts:
          - exp_labels: {severity: warning, job: heedful, model: busy}
            exp_annotations:
              summary: 25% of calls to busy are refused for overload.
              runbook: docs/runbook.md#heedfuloverloaded

  - name: calls are slow, unless their priority is low
    interval: 1m
    input_series:
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="slow", priority="normal", le="10"}', values: 0x20}
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="slow", priority="normal", le="25"}', values: 0+60x20}
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="slow", priority="normal", le="+Inf"}', values: 0+60x20}
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="fast", priority="normal", le="10"}', values: 0+59x20}
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="fast", priority="normal", le="25"}', values: 0+60x20}
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="fast", priority="normal", le="+Inf"}', values: 0+60x20}
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="fast", priority="low", le="10"}', values: 0x20}
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="fast", priority="low", le="25"}', values: 0+60x20}
      - {series: 'heedful_priority_request_duration_seconds_bucket{job="heedful", model="fast", priority="low", le="+Inf"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: HeedfulSlowRequests}
      - eval_time: 12m
        alertname: HeedfulSlowRequests
        exp_alerts:
          - exp_labels: {severity: warning, job: heedful, model: slow}
            exp_annotations:
              summary: One call in 20 to slow takes over 24.25s.
              runbook: docs/runbook.md#heedfulslowrequests

  - name: a cache that stays full, not one that fills now and then or with low work
    interval: 1m
    input_series:
      - {series: 'heedful_cache_usage_ratio{job="heedful", model="m", instance="full"}', values: 0.95x12}
      - {series: 'heedful_cache_usage_ratio{job="heedful", model="m", instance="bursty"}', values: 1 0.2 1 0.2 1 0.2 1 0.2 1 0.2 1 0.2 1}
      - {series: 'heedful_low_priority_ratio{job="heedful", model="m", instance="full"}', values: 0.05x12}
      - {series: 'heedful_cache_usage_ratio{job="heedful", model="bulk", instance="full"}', values: 0.95x12}
      - {series: 'heedful_low_priority_ratio{job="heedful", model="bulk", instance="full"}', values: 0.95x12}
    alert_rule_test:
      - {eval_time: 9m, alertname: HeedfulCacheFull}
      - eval_time: 12m
        alertname: HeedfulCacheFull
        exp_alerts:
          - exp_labels: {severity: warning, job: heedful, model: m, instance: full}
            exp_annotations:
              summary: The cache of m on full is 95% full.
              runbook: docs/runbook.md#heedfulcachefull

  - name: only plain torch is a fallback
    interval: 1m
    input_series:
      - {series: 'heedful_model_info{job="heedful", model="m", instance="1", backend="native"}', values: 1x20}
      - {series: 'heedful_model_info{job="heedful", model="m", instance="2", backend="cuda"}', values: 1x20}
      - {series: 'heedful_model_info{job="heedful", model="m", instance="3", backend="torch"}', values: _x10 1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: HeedfulFallbackBackend}
      - eval_time: 16m
        alertname: HeedfulFallbackBackend
        exp_alerts:
          - exp_labels: {severity: warning, job: heedful, model: m, instance: "3", backend: torch}
            exp_annotations:
              summary: 3 serves m on plain torch, which is slower.
              runbook: docs/runbook.md#heedfulfallbackbackend

  - name: a failed reload counts until one succeeds
    interval: 1m
    input_series:
      - {series: 'heedful_reload_failed{job="heedful", instance="mended"}', values: 0 1 1 0x7}
      - {series: 'heedful_reload_failed{job="heedful", instance="stale"}', values: 0 1x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: HeedfulReloadFailed}
      - eval_time: 9m
        alertname: HeedfulReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, job: heedful, instance: stale}
            exp_annotations:
              summary: stale could not load its new models, and serves the old.
              runbook: docs/runbook.md#heedfulreloadfailed
