apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata:
  name: mock-silver
driverName: mock.csi.example.com
parameters:
  tier: silver
---
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata:
  name: mock-gold
driverName: mock.csi.example.com
parameters:
  tier: gold
---
# The mock plugin refuses this one.
apiVersion: storage.k8s.io/v1
kind: VolumeAttributesClass
metadata:
  name: mock-diamond
driverName: mock.csi.example.com
parameters:
  tier: diamond
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: mock-gold
spec:
  hard:
    persistentvolumeclaims: "1"
    requests.storage: 10Gi
  scopeSelector:
    matchExpressions:
      - scopeName: VolumeAttributesClass
        operator: In
        values: [mock-gold]
