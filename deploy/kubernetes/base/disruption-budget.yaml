apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: heedful
spec:
  maxUnavailable: 1 # unlike minAvailable, this lets a node drain at any number of replicas
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: heedful
