apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: csi-modifier
spec:
  replicas: null
  template:
    spec:
      topologySpreadConstraints: null
      # A driver on a node runs as root, and only root can open its socket.
      securityContext:
        runAsNonRoot: null
        runAsUser: null
        runAsGroup: null
      containers:
        - name: csi-modifier
          args:
            - --csi-address=/csi/csi.sock
            - --node-deployment
            - --http-endpoint=:8080
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              memory: 16Mi
