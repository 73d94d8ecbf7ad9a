# Puts csi-modifier in the place of external-resizer in a driver's Deployment:
#   kubectl patch deployment NAME --patch-file deploy/swap/patch.yaml
# The name must be that of the container which is there. Any other name adds a second container.
spec:
  template:
    spec:
      containers:
        - name: csi-resizer
          image: registry.example.com/csi-modifier:0.1.0
