# For Compose, and a start for any Prometheus without the operator.
global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - rules.yaml

scrape_configs:
  - job_name: heedful
    static_configs:
      - targets: ["server:9464"]
