apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: heedful

resources:
  - ../../base

configMapGenerator:
  - name: heedful
    behavior: merge
    literals:
      # These leave half of the memory limit for the program, the model and the queue.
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
