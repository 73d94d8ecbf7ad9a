# For the Prometheus Operator. One is enough for every overlay of ../base, in any namespace.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: csi-modifier
spec:
  namespaceSelector:
    any: true
  selector:
    matchLabels:
      app.kubernetes.io/name: csi-modifier
  podMetricsEndpoints:
    - port: metrics
