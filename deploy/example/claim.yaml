# The example has no provisioner, so its volume is declared here. No pod can mount it.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: mock
provisioner: mock.csi.example.com
allowVolumeExpansion: true
---
apiVersion: v1
kind: PersistentVolume
metadata:
  name: mock-data
spec:
  storageClassName: mock
  accessModes: [ReadWriteOnce]
  capacity:
    storage: 1Gi
  csi:
    driver: mock.csi.example.com
    volumeHandle: data
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data
spec:
  storageClassName: mock
  volumeName: mock-data
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
