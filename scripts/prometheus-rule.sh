#!/usr/bin/env bash
# Wraps the alerting rules in a PrometheusRule. Kustomize cannot place one file inside another.
set -euo pipefail
cd "$(dirname "$0")/../deploy"

cat >kubernetes/components/monitoring/prometheus-rule.yaml <<YAML
# Written by scripts/prometheus-rule.sh from deploy/prometheus/rules.yaml. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: heedful
  labels:
    app.kubernetes.io/name: heedful
spec:
$(sed -e '/^#/d' -e 's/^./  &/' prometheus/rules.yaml)
YAML
