# Standbys report the claim gauges too, so those are aggregated with max and not with sum.
# Each runbook is a section of the manual, by its path in the source tree.
groups:
  - name: csi-modifier
    rules:
      - alert: CsiModifierClaimsStuck
        expr: >-
          max by (driver_name, operation, status) (csi_modifier_unsettled_claims{status!~"Infeasible|CoolingDown"}) > 0
          and on (driver_name, operation)
          max by (driver_name, operation) (csi_modifier_oldest_unsettled_seconds) > 1800
        for: 15m
        labels:
          severity: warning
        annotations:
          runbook: docs/troubleshooting.md#csimodifierclaimsstuck
          summary: >-
            {{ $value }} claims of {{ $labels.driver_name }} stay {{ $labels.status }}
            ({{ $labels.operation }}).
      - alert: CsiModifierClaimsInfeasible
        expr: max by (driver_name, operation) (csi_modifier_unsettled_claims{status="Infeasible"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          runbook: docs/troubleshooting.md#csimodifierclaimsinfeasible
          summary: >-
            {{ $labels.driver_name }} refuses to {{ $labels.operation }} the volumes of
            {{ $value }} claims.
      - alert: CsiModifierNodeResizeStuck
        expr: max by (driver_name) (csi_modifier_claims_waiting_for_node{state="NodeResizeInProgress"}) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          runbook: docs/troubleshooting.md#csimodifiernoderesizestuck
          summary: Nodes do not finish growing {{ $value }} volumes of {{ $labels.driver_name }}.
      - alert: CsiModifierDriverUnreachable
        expr: csi_modifier_driver_connected == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          runbook: docs/troubleshooting.md#csimodifierdriverunreachable
          summary: The sidecar at {{ $labels.instance }} cannot reach its driver.
      # Other Kubernetes programs export the first metric too; the second picks out our replicas.
      - alert: CsiModifierNoLeader
        expr: >-
          max by (name) (leader_election_master_status and on (job, instance) csi_modifier_driver_connected) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          runbook: docs/troubleshooting.md#csimodifiernoleader
          summary: No replica holds the Lease {{ $labels.name }}, so no volume is changed.
      - alert: CsiModifierAbsent
        expr: absent(csi_modifier_driver_connected)
        for: 15m
        labels:
          severity: warning
        annotations:
          runbook: docs/troubleshooting.md#csimodifierabsent
          summary: No csi-modifier is being scraped, so its other alerts cannot fire.
