# A pod whose second container profiles the first. docs/continuous-profiling.md explains it.
apiVersion: v1
kind: Pod
metadata:
  name: web
spec:
  shareProcessNamespace: true
  containers:
    - name: app
      image: example.com/web
    - name: stackbraid
      # An image of your own with stackbraid, procps and ca-certificates.
      image: example.com/stackbraid
      workingDir: /recordings
      command: [sh, -c]
      args:
        - |
          # The oldest match is puma's master.
          until pid=$(pgrep --oldest --full '^puma '); do sleep 1; done
          exec stackbraid record --pid "$pid" --keep-last 5m --format none \
            --push http://pyroscope:4040 --label service=web --label pod="$POD"
      env:
        - name: POD
          valueFrom:
            fieldRef:
              fieldPath: metadata.name
      envFrom:
        # PYROSCOPE_BASIC_AUTH_USER and PYROSCOPE_BASIC_AUTH_PASSWORD
        - secretRef:
            name: pyroscope
            optional: true
      securityContext:
        runAsUser: 0
        capabilities:
          # Nodes whose kernel.perf_event_paranoid is 2 or less need no SYS_ADMIN.
          add: [SYS_PTRACE, DAC_READ_SEARCH, BPF, PERFMON, SYS_ADMIN, IPC_LOCK]
      resources:
        requests:
          cpu: 100m
          memory: 128Mi
      volumeMounts:
        - name: recordings
          mountPath: /recordings
  volumes:
    - name: recordings
      emptyDir: {}
