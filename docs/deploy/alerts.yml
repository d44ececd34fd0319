# Prometheus alert rules for one Hubbub site, scraped as the job "hubbub". See docs/monitoring.md.
# A critical alert means that chat is failing or data is about to be lost. A warning can wait for working hours.
groups:
  - name: hubbub
    rules:
      - alert: HubbubDown
        expr: absent(up{job="hubbub"} == 1)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: No Hubbub node answers Prometheus.
          description: >-
            Open /readyz on a node. If it answers, Prometheus's key or targets are wrong, and Prometheus's
            Targets page gives the error.

      - alert: HubbubNodeDown
        expr: up{job="hubbub"} == 0
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer Prometheus."
          description: >-
            Its viewers move to other nodes. Read the end of its log, and check that the others have CPU to
            spare.

      - alert: HubbubProcessStuck
        expr: changes(hubbub_loop_lag_seconds_count[2m]) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A worker of {{ $labels.instance }} has stopped running.
          description: >-
            The node's other workers answer, but this one's viewers get nothing. Restart the node, and look
            in its log for a plugin that blocks.

      - alert: HubbubRestarting
        expr: changes(process_start_time_seconds{job="hubbub"}[30m]) > 3
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} or one of its workers keeps restarting."
          description: >-
            Read its log, and the kernel's log in case it ran out of memory.

      - alert: HubbubStoreUnreachable
        expr: min by (instance) (hubbub_store_up) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Messages from {{ $labels.instance }} do not get through the store.
          description: >-
            Its viewers stay connected but cannot chat. `hubbub status` gives the cause, such as that the
            store is full. If every node has this alert, look at the store, and otherwise at this node's
            network.

      - alert: HubbubRejectingLines
        expr: |
          sum by (reason) (rate(hubbub_drops_total{reason=~"store_unavailable|overloaded|filter_error"}[5m]))
            / scalar(sum(rate(hubbub_lines_total[5m]))) > 0.05
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Over 5% of lines are rejected as {{ $labels.reason }}.
          description: >-
            For store_unavailable, `hubbub status` gives the store's own words, such as that it is full. For
            overloaded, add nodes. For filter_error, the log names the filter, and `hubbub degrade --bypass
            NAME` skips it.

      - alert: HubbubShortOfCpu
        expr: |
          histogram_quantile(0.99, sum by (instance, worker, le) (rate(hubbub_loop_lag_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is short of CPU."
          description: >-
            Add nodes or workers. Meanwhile, `hubbub degrade --rate 10` sends each viewer less. `hubbub
            status` names the costliest clients.

      - alert: HubbubSlowDelivery
        expr: |
          histogram_quantile(0.99, sum by (instance, le) (rate(hubbub_delivery_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Lines take over 2.5 s to reach viewers of {{ $labels.instance }}.
          description: >-
            If the node has CPU to spare, check the store's load, and that its clock agrees with the node's.

      - alert: HubbubRunningOutOfFiles
        expr: process_open_fds{job="hubbub"} / process_max_fds > 0.8
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has used over 80% of its open files."
          description: >-
            Each viewer takes one. Raise the hard limit on open files and restart the node, or add nodes.

      - alert: HubbubReloadFailed
        expr: min by (instance) (hubbub_config_last_reload_successful) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} could not reload its config."
          description: >-
            It still runs with its old settings, and may fail at its next start. Its log names the mistake.
            Correct that, and reload again.

      - alert: HubbubFault
        expr: sum by (instance) (increase(hubbub_faults_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} met a bug in Hubbub."
          description: >-
            Find the entry with "fault": true in its log, and please report it.

      - alert: HubbubPluginFailing
        expr: sum by (plugin) (increase(hubbub_plugin_errors_total[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The plugin {{ $labels.plugin }} keeps failing or timing out.
          description: >-
            The log has its errors. If it is a filter, its on_error setting decides what becomes of the
            lines.

      - alert: HubbubArchiveStalled
        expr: max(hubbub_archive_lag_seconds) > 300
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: Lines have waited over five minutes to be archived.
          description: >-
            Check the database. Lines wait in their room's log, and are lost once it passes rooms.log_size.

      - alert: HubbubArchiveGap
        expr: sum(increase(hubbub_archive_gaps_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The archive may have missed lines.
          description: >-
            `hubbub danmaku status` lists the rooms. This is expected after the store restarts or fails
            over.

  # These stay quiet unless you use the feature.
  - name: hubbub-optional
    rules:
      - alert: HubbubFilterBehind
        expr: max by (filter) (hubbub_after_lag_seconds) > 60
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The filter {{ $labels.filter }} sees lines over a minute after viewers do.
          description: >-
            Check the service that it calls, or raise its concurrency.

      - alert: HubbubFilterGap
        expr: sum by (filter) (increase(hubbub_after_gaps_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: The filter {{ $labels.filter }} may have missed published lines.
          description: >-
            `hubbub audit` shows the rooms, as filter.gap.

      - alert: HubbubTimelineBehind
        expr: max(hubbub_timeline_lag_seconds) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Posts wait over five minutes to reach timelines.
          description: >-
            Check that timeline workers are running, and add more if they are.

      - alert: HubbubDirectoryBehind
        expr: max by (index, source) (hubbub_directory_lag_seconds) > 300
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Updates from {{ $labels.source }} wait over five minutes to reach the index {{ $labels.index }}.
          description: >-
            `hubbub directory status` gives the cause.

      - alert: HubbubVideoFailing
        expr: max by (stage) (hubbub_video_failing) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A stream is failing at the stage {{ $labels.stage }}.
          description: >-
            The console's video page names the stream and the error.
