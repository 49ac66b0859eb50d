apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: heedful

resources:
  - ../../base

configMapGenerator:
  - name: heedful
    behavior: merge
    literals:
      # With the queue's 256 MiB, these leave 1.75 GiB of the limit for the program and the model.
      - HEEDFUL_CACHE_MIB=1024
      - HEEDFUL_ATTENTION_BUDGET_MIB=1024

patches:
  - path: deployment.yaml
  - target:
      kind: Deployment
    patch: |-
      - op: add
        path: /spec/template/spec/containers/0/args/-
        value: --device=cpu
