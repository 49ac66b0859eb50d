apiVersion: v1
kind: Namespace
metadata:
  name: heedful
  labels:
    pod-security.kubernetes.io/enforce: restricted
    # Enforcing only refuses pods. This tells whoever applies the Deployment.
    pod-security.kubernetes.io/warn: restricted
