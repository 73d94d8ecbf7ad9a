apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-modifier
  namespace: csi-modifier
spec:
  template:
    spec:
      containers:
        - name: driver
          image: csi-lab
          args:
            - mock
            - --csi-address=/csi/csi.sock
            - --name=mock.csi.example.com
            - --script=/script/script.yaml
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
            limits:
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: socket
              mountPath: /csi
            - name: script
              mountPath: /script
      volumes:
        - name: script
          configMap:
            name: mock-script
