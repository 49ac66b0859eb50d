# Needs KEDA, and a Prometheus that scrapes the pods as the monitoring component does.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - scaled-object.yaml

# Otherwise every apply would undo the autoscaler's work.
patches:
  - target:
      kind: Deployment
    patch: |-
      - op: remove
        path: /spec/replicas
