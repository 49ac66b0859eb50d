# Takes effect only where the cluster's network plugin enforces policies.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

resources:
  - network-policy.yaml
