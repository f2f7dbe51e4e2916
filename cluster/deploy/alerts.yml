# Prometheus alert rules for a barelog cluster. They expect every node's /metrics in the job "barelog".
groups:
  - name: barelog
    rules:
      - alert: BarelogNodeDown
        expr: up{job="barelog"} == 0 or barelog_ready == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The node does not serve. Its /health and its log say why.
      - alert: BarelogNoQuorum
        expr: barelog_members > 0 and barelog_members_in_reach * 2 <= barelog_members
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: The node reaches no majority of the members.
      - alert: BarelogPartitionsWithoutPrimary
        expr: barelog_partitions_without_primary > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Partitions take no writes.
      - alert: BarelogReplicaLags
        expr: barelog_replica_lag_entries > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A peer stays far behind, so its records have one copy fewer.
      - alert: BarelogElectionsRecur
        expr: rate(barelog_elections_total[2m]) > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Primaries keep changing. Look at the network and the disks.
      - alert: BarelogDiskRots
        expr: increase(barelog_repairs_total[1h]) > 0 or increase(barelog_rebuilds_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: Damage was mended from a peer. Check the drive.
      - alert: BarelogDamageStays
        expr: barelog_unmended_damage > 0 or barelog_replicas_fenced > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Damage is not mended. Start all nodes, and send POST /v1/scrub.
      - alert: BarelogRecordsLost
        expr: increase(barelog_lost_entries_total[1d]) > 0
        labels: {severity: critical}
        annotations:
          summary: No replica has an intact copy of some records.
      - alert: BarelogCommitsAreSlow
        expr: histogram_quantile(0.99, rate(barelog_commit_seconds_bucket[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One commit in a hundred takes over a second.
      - alert: BarelogOverloaded
        expr: rate(barelog_requests_total{code="busy"}[5m]) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Callers are told busy. Raise --memory or --max-connections.
      - alert: BarelogStoreFills
        expr: barelog_store_room_bytes < barelog_store_used_bytes / 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Appends will soon be refused. Trim partitions, or add space.
