# One sidecar on each node, for drivers of local disks. As with the base, an overlay of this adds
# the driver's container, listening at /csi/csi.sock.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
nameSuffix: -node
resources:
  - ../base
labels:
  - pairs:
      app.kubernetes.io/component: node
    includeSelectors: true
patches:
  - path: daemonset.yaml
    target:
      kind: Deployment
    options:
      allowKindChange: true
  # There is no election.
  - path: no-lease.yaml
    target:
      name: csi-modifier-lease
