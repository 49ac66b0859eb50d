apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: heedful
  labels:
    app.kubernetes.io/name: heedful
spec:
  scaleTargetRef:
    name: heedful
  minReplicaCount: 2
  maxReplicaCount: 8 # no more than the cluster can place: a pending pod holds up rollouts
  advanced:
    horizontalPodAutoscalerConfig:
      # A replica takes minutes to start, and the queue grows meanwhile. Add a few at a time, so as
      # not to overshoot, and be slow to give them back.
      behavior:
        scaleUp:
          stabilizationWindowSeconds: 30
          policies:
            - {type: Pods, value: 2, periodSeconds: 120}
            - {type: Percent, value: 50, periodSeconds: 120}
        scaleDown:
          stabilizationWindowSeconds: 600
          policies:
            - {type: Pods, value: 1, periodSeconds: 120}
  triggers:
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: http://prometheus-operated.monitoring.svc:9090
        # Waiting alone is zero until it is too late, and running alone stops at a full batch.
        # Low-priority work uses the room that is left, and adds no replicas.
        query: >-
          avg_over_time(sum(
          {namespace="heedful", job="heedful", priority!="low", __name__=~"heedful_priority_requests_(running|waiting)"}
          )[1m:5s])
        threshold: "16" # requests per replica
        ignoreNullValues: "false" # with no data, keep the replicas instead of reading it as idle
