apiVersion: v1
kind: ServiceAccount
metadata:
  name: heedful
automountServiceAccountToken: false
