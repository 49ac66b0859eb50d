apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: heedful
  labels:
    app.kubernetes.io/name: heedful
spec:
  jobLabel: app.kubernetes.io/name # the rules and the autoscaler look for job="heedful"
  selector:
    matchLabels:
      app.kubernetes.io/name: heedful
  endpoints:
    - port: metrics # only the headless Service has it, so each pod is scraped once
      path: /metrics
      interval: 15s
