apiVersion: apps/v1
kind: Deployment
metadata:
  name: heedful
spec:
  template:
    spec:
      containers:
        - name: server
          # The server starts one thread for each whole core of its limit.
          resources:
            requests:
              cpu: "2"
              memory: 4Gi
            limits:
              cpu: "2"
              memory: 4Gi
