# Three nodes, for Kubernetes 1.30 or later. Bring your own store, database and ingress. See docs/containers.md.
apiVersion: apps/v1
# Each node keeps its data folder, which holds copies of lists and bans, and audit entries yet to be written.
kind: StatefulSet
metadata:
  name: hubbub
spec:
  replicas: 3
  serviceName: hubbub
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: hubbub }
  template:
    metadata:
      labels: { app: hubbub }
    spec:
      # Keep this at least 5 s longer than preStop, server.drain_delay and server.drain_window together.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        # Otherwise each start would open the node's private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: hubbub
          image: registry.example.com/hubbub:latest
          ports: [{ name: http, containerPort: 8000 }]
          env:
            - name: HUBBUB_AUTH__SECRET
              valueFrom: { secretKeyRef: { name: hubbub, key: secret } }
            - name: HUBBUB_AUTH__API_KEY
              valueFrom: { secretKeyRef: { name: hubbub, key: api-key } }
            - name: HUBBUB_STORE__URL
              valueFrom: { secretKeyRef: { name: hubbub, key: store-url } }
            - name: HUBBUB_DATABASE__URL
              valueFrom: { secretKeyRef: { name: hubbub, key: database-url } }
            - name: POD_IP
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            - name: HUBBUB_SERVER__ADVERTISE
              value: $(POD_IP):8000
            - name: HUBBUB_SERVER__DRAIN_WINDOW
              value: "30"
          # A node may wait store.startup_wait for its store before it listens.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          # Not /readyz: a restart cures neither an overload nor a lost store, and it drops every viewer.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 3
            timeoutSeconds: 3
            failureThreshold: 2
          # The ingress learns that a pod is going a moment after the pod does. Until then, it takes viewers.
          lifecycle:
            preStop: { sleep: { seconds: 5 } }
          # A node uses one core for each worker. A CPU limit would stall all its viewers at once.
          resources:
            requests: { cpu: "1", memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /etc/hubbub, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        # Its gateway.toml must list your ingress in server.trusted_proxies.
        - name: config
          secret: { secretName: hubbub, items: [{ key: gateway.toml, path: gateway.toml }] }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
---
apiVersion: v1
kind: Service
metadata:
  name: hubbub
spec:
  selector: { app: hubbub }
  ports: [{ name: http, port: 8000, targetPort: http }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hubbub
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: hubbub }
