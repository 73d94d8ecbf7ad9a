apiVersion: v1
kind: Namespace
metadata:
  name: csi-modifier-example
  labels:
    pod-security.kubernetes.io/enforce: restricted
