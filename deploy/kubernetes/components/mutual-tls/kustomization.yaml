# Needs the tls component, and the Secret heedful-client-ca with the key ca.crt.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

patches:
  - patch: |-
      apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: heedful
      spec:
        template:
          spec:
            containers:
              - name: server
                env:
                  - name: HEEDFUL_TLS_CLIENT_CA
                    value: /etc/heedful/client-ca/ca.crt
                volumeMounts:
                  - name: client-ca
                    mountPath: /etc/heedful/client-ca
                    readOnly: true
            volumes:
              - name: client-ca
                secret:
                  secretName: heedful-client-ca
                  defaultMode: 0440
