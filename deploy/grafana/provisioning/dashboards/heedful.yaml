apiVersion: 1
providers:
  - name: Heedful
    type: file
    options:
      path: /etc/grafana/dashboards
