# A volume's id starts with its claim's name, by which a test picks its driver's behaviour.
node-expansion-required: true
round-up-to: 512Mi
valid-parameters:
  tier: [bronze, silver, gold]
  write-speed: ["*"]
rules:
  - {method: expand, volume: controller-only-*, node-expansion-required: false}
  - {method: expand, volume: offline-*, in-use: true, code: FailedPrecondition}
  - {method: expand, volume: infeasible-*, larger-than: 5Gi, code: OutOfRange}
  - {method: expand, volume: final-*, larger-than: 5Gi, code: Internal}
  - {method: expand, volume: short-*, at-most: 1536Mi}
  - {method: node-expand, volume: node-refuses-*, larger-than: 5Gi, code: InvalidArgument}
  - {method: node-expand, volume: node-fails-*, call: 1-2, code: Internal}
