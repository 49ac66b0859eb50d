# The dashboard, labelled for the sidecar that Grafana's Helm chart runs. From another
# namespace, it finds this one only with the chart's `sidecar.dashboards.searchNamespace: ALL`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

configMapGenerator:
  - name: heedful-dashboard
    files:
      - heedful.json
    options:
      disableNameSuffixHash: true
      labels:
        app.kubernetes.io/name: heedful
        grafana_dashboard: "1"
