# One address. It spreads connections, not calls.
apiVersion: v1
kind: Service
metadata:
  name: heedful
spec:
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: grpc
    - name: http
      port: 8080
      targetPort: http
      appProtocol: http
---
# An address for each ready pod: for clients that spread their calls, and for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: heedful-headless
spec:
  clusterIP: None
  ports:
    - name: grpc
      port: 50051
      targetPort: grpc
      appProtocol: grpc
    - name: metrics
      port: 9464
      targetPort: metrics
      appProtocol: http
