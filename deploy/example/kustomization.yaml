# The sidecar beside the mock plugin, with classes, a quota and one claim to try them on.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: csi-modifier-example
resources:
  - namespace.yaml
  - ../base
  - classes.yaml
  - claim.yaml
patches:
  - path: driver.yaml
transformers:
  - names.yaml
configMapGenerator:
  - name: mock-script
    namespace: csi-modifier
    files: [script.yaml]
# Build both images, push them, and name them here.
images:
  - name: csi-modifier
    newName: registry.example.com/csi-modifier
    newTag: 0.1.0
  - name: csi-lab
    newName: registry.example.com/csi-lab
    newTag: 0.1.0
