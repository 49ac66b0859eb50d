# The dashboard, labelled for the sidecar that Grafana's Helm chart runs.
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
