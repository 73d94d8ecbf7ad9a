# Standbys report the claim gauges too, so those are aggregated with max and not with sum.
groups:
  - name: csi-modifier
    rules:
      - alert: CsiModifierClaimsStuck
        expr: >-
          max by (driver_name, operation, status) (csi_modifier_unsettled_claims{status!="Infeasible"}) > 0
          and on (driver_name, operation)
          max by (driver_name, operation) (csi_modifier_oldest_unsettled_seconds) > 1800
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $value }} claims of {{ $labels.driver_name }} stay {{ $labels.status }}
            ({{ $labels.operation }}).
      - alert: CsiModifierClaimsInfeasible
        expr: max by (driver_name, operation) (csi_modifier_unsettled_claims{status="Infeasible"}) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.driver_name }} refuses to {{ $labels.operation }} the volumes of
            {{ $value }} claims.
      - alert: CsiModifierDriverUnreachable
        expr: csi_modifier_driver_connected == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The sidecar at {{ $labels.instance }} cannot reach its driver.
      # Other Kubernetes programs export the first metric too; the second picks out our replicas.
      - alert: CsiModifierNoLeader
        expr: >-
          max by (name) (leader_election_master_status and on (job, instance) csi_modifier_driver_connected) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica holds the Lease {{ $labels.name }}, so no volume is changed.
      - alert: CsiModifierAbsent
        expr: absent(csi_modifier_driver_connected)
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No csi-modifier is being scraped, so its other alerts cannot fire.
