apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: heedful
  labels:
    app.kubernetes.io/name: heedful
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: heedful
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        - port: grpc
        - port: http
      from:
        - podSelector: {} # this namespace
        - namespaceSelector:
            matchLabels:
              heedful-client: "true"
    - ports:
        - port: metrics
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
  # Only for downloading models. With the model baked in, this list can be empty.
  egress:
    - ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
    - ports:
        - port: 443
      to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
        - ipBlock:
            cidr: 2000::/3
