# An overlay adds the driver's container, listening at /csi/csi.sock. See ../example.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: csi-modifier
  namespace: csi-modifier
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: csi-modifier
  template:
    metadata:
      labels:
        app.kubernetes.io/name: csi-modifier
    spec:
      serviceAccountName: csi-modifier
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: csi-modifier
      containers:
        - name: csi-modifier
          image: csi-modifier
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --http-endpoint=:8080
          ports:
            - name: metrics
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: metrics
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: metrics
            timeoutSeconds: 5
          # About 12Mi, and 0.4Mi for every 1,000 claims: see docs/performance.md.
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
      volumes:
        - name: socket
          emptyDir: {}
