# Prometheus alert rules for weft. The first expects the scrape job to be called "weft".
groups:
  - name: weft
    rules:
      - alert: WeftDown
        expr: up{job="weft"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "weft on {{ $labels.instance }} does not answer"

      # A disk that hangs answers nothing, so it shows in neither the errors nor the latency.
      - alert: WeftNamespaceStuck
        expr: |
          weft_namespace_commands_pending > 0
          unless sum without (op) (rate(weft_namespace_commands_total[1m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Namespace {{ $labels.nsid }} of {{ $labels.subnqn }} has commands and answers none"

      - alert: WeftStorageErrors
        expr: increase(weft_namespace_errors_total{cause="storage"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The storage under namespace {{ $labels.nsid }} of {{ $labels.subnqn }} fails commands"

      # The sparse files would not fit if they were filled, and the space is nearly gone or going fast.
      - alert: WeftSpaceLow
        expr: |
          weft_file_system_available_bytes < weft_file_system_needed_bytes
          and (
            weft_file_system_available_bytes < 0.1 * weft_file_system_size_bytes
            or predict_linear(weft_file_system_available_bytes[2m], 600) < 0
          )
        labels: {severity: critical}
        annotations:
          summary: "Writes to files in {{ $labels.mountpoint }} on {{ $labels.instance }} will soon fail: {{ $value | humanize1024 }}B are left"

      # Whatever the files may need, because overwriting a snapshot's or a clone's blocks takes space too.
      - alert: WeftSpaceRunningOut
        expr: |
          weft_file_system_available_bytes < 0.4 * weft_file_system_size_bytes
          and predict_linear(weft_file_system_available_bytes[1h], 4 * 3600) < 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "At this rate {{ $labels.mountpoint }} on {{ $labels.instance }} is full within four hours"

      - alert: WeftSpaceOvercommitted
        expr: weft_file_system_needed_bytes - weft_file_system_available_bytes > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The files in {{ $labels.mountpoint }} on {{ $labels.instance }} may need {{ $value | humanize1024 }}B more than is free"

      - alert: WeftFileSystemSilent
        expr: weft_file_system_age_seconds > 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.mountpoint }} on {{ $labels.instance }} hangs or fails, so its free space is unknown"

      # A store that only thick volumes fill refuses no write.
      - alert: WeftStoreNearlyFull
        expr: |
          weft_store_free_bytes < 0.1 * weft_store_size_bytes
          and ignoring (kind) weft_store_volumes{kind="thin"} > 0
        labels: {severity: warning}
        annotations:
          summary: "Writes to thin volumes in store {{ $labels.store }} on {{ $labels.instance }} will soon fail: {{ $value | humanize1024 }}B are left"

      - alert: WeftStoreRefusesWrites
        expr: increase(weft_store_refused_writes_total[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "Store {{ $labels.store }} on {{ $labels.instance }} is full, and writes to its thin volumes fail"

      - alert: WeftStoreDamaged
        expr: weft_store_damaged_volumes > 0
        labels: {severity: critical}
        annotations:
          summary: "Volumes in store {{ $labels.store }} on {{ $labels.instance }} have lost part of their map; rpc.py status says which"

      - alert: WeftStoreDegraded
        expr: weft_store_degraded_volumes > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Volumes in store {{ $labels.store }} on {{ $labels.instance }} have no bdev; rpc.py status says which"

      - alert: WeftMirrorDegraded
        expr: weft_mirror_bases_in_sync < weft_mirror_bases_wanted
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Mirror {{ $labels.array }} on {{ $labels.instance }} has only {{ $value }} of its bases in sync; rpc.py status says why"

      - alert: WeftArrayNotOnline
        expr: weft_array_state{state="online"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Array {{ $labels.array }} on {{ $labels.instance }} serves nothing; rpc.py status says what it waits for"

      - alert: WeftRebuildStuck
        expr: weft_mirror_rebuild_stuck > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Mirror {{ $labels.array }} on {{ $labels.instance }} has a block that no base can read; rpc.py status says which"

      # The mirror hides these faults from hosts, and may heal too soon to count as degraded.
      - alert: WeftMirrorBaseFailing
        expr: increase(weft_mirror_put_outs_total[1h]) > 0 or increase(weft_mirror_read_errors_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The base in slot {{ $labels.slot }} of mirror {{ $labels.array }} on {{ $labels.instance }} was put out or failed a read"

      - alert: WeftScrubFoundDamage
        expr: weft_mirror_scrub_blocks > 0
        labels: {severity: warning}
        annotations:
          summary: "The latest scrub of mirror {{ $labels.array }} on {{ $labels.instance }} found {{ $value }} {{ $labels.finding }} blocks"

      - alert: WeftMoveFailed
        expr: increase(weft_moves_ended_total{outcome="failed"}[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A move of a namespace on {{ $labels.instance }} has failed; nvmf_subsystem_get_moves says why"

      - alert: WeftStateIncomplete
        expr: weft_state_calls_waiting > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} misses a disk, address or key of its saved state; rpc.py status says which"

      - alert: WeftStateNotSaved
        expr: weft_state_save_failing > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its state directory, and refuses changes; rpc.py status says why"

      # Each of these four speaks once for all of a gateway's images, which usually fail together.
      - alert: WeftGatewayCutOff
        expr: sum without (bdev, health) (weft_ceph_gateways{self="true", health=~"silent|shut_out"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} gets no answer from its Ceph cluster, or cannot rejoin it; rpc.py status says which"

      # A silent gateway should be fenced, and leave the list, within seconds.
      - alert: WeftGatewayNotFenced
        expr: sum without (bdev) (weft_ceph_gateways{self="false", health="silent"}) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The gateway on {{ $labels.hostname }} stays silent, and {{ $labels.instance }} has not fenced it"

      - alert: WeftGatewayFenced
        expr: sum without (bdev) (increase(weft_ceph_gateways_fenced_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has fenced a gateway that hung, died or was cut off; its log says which"

      - alert: WeftGatewayWasShutOut
        expr: sum without (bdev) (increase(weft_ceph_shut_outs_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} was put on the blocklist of its Ceph cluster, and dropped its hosts"

      - alert: WeftNamespaceSlow
        expr: histogram_quantile(0.99, rate(weft_namespace_latency_seconds_bucket{op=~"read|write"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of {{ $labels.op }}s on namespace {{ $labels.nsid }} of {{ $labels.subnqn }} take 100 ms"

      - alert: WeftReactorSaturated
        expr: rate(weft_reactor_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The reactor on CPU {{ $labels.cpu }} of {{ $labels.instance }} is over 90% busy"

      - alert: WeftBuffersShort
        expr: weft_reactor_commands_waiting > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Commands keep waiting for buffers on reactor {{ $labels.reactor }} of {{ $labels.instance }}"

      # The rate is the mean number of commands that are being held.
      - alert: WeftHeldByLimit
        expr: rate(weft_limit_held_seconds_total[5m]) > 0.5
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "The rate limit of {{ or $labels.bdev $labels.hostnqn }} on {{ $labels.instance }} keeps holding commands back"

      - alert: WeftRefusingConnections
        expr: rate(weft_connections_refused_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing connections ({{ $labels.cause }}); rpc.py status says whose"
