# The models are the lines of a ConfigMap, and change with no rollout.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component

configMapGenerator:
  - name: heedful-models
    options:
      disableNameSuffixHash: true # or a change would roll the pods
    literals:
      - models=google-t5/t5-small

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
                  - name: HEEDFUL_MODELS_FILE
                    value: /etc/heedful/models/models
                volumeMounts: # the whole folder, since the kubelet never updates a subPath
                  - name: models
                    mountPath: /etc/heedful/models
                    readOnly: true
            volumes:
              - name: models
                configMap:
                  name: heedful-models
