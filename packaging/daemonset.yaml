# Profiles every node, pushes to Pyroscope or to a bucket, and keeps the last two hours on the node.
# Set the image and the URL of --push. The namespace must allow the "privileged" Pod Security Standard.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: bpfsampleprof
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: bpfsampleprof
  template:
    metadata:
      labels:
        app.kubernetes.io/name: bpfsampleprof
    spec:
      # Sampled files are opened through /proc/PID.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Time to write and push the last interval.
      terminationGracePeriodSeconds: 90
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
          effect: NoSchedule
      containers:
        - name: bpfsampleprof
          image: bpfsampleprof
          imagePullPolicy: IfNotPresent
          args:
            - --depth=full
            - --interval=1m
            - --keep=120
            - --append
            - --output=/var/lib/bpfsampleprof/intervals
            # Or s3://BUCKET/PREFIX. With Pyroscope's credentials, use https or add --push-allow-http.
            - --push=http://pyroscope:4040
            # Remove it for a bucket: a sum keeps the samples of each label apart.
            - --label=hostname=$(NODE_NAME)
          envFrom:
            # AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY, AWS_REGION, and AWS_ENDPOINT_URL unless the server is Amazon's.
            - secretRef:
                name: bpfsampleprof-s3
                optional: true
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            # For debuginfod, if DEBUGINFOD_URLS is set: the home directory is read-only.
            - name: DEBUGINFOD_CACHE_PATH
              value: /var/lib/bpfsampleprof/debuginfod
            - name: BPFSAMPLEPROF_PUSH_CREDENTIALS
              valueFrom:
                secretKeyRef:
                  name: bpfsampleprof
                  key: credentials
                  optional: true
          resources:
            requests:
              cpu: 20m
              memory: 128Mi
            limits:
              memory: 2Gi
          securityContext:
            # Kubernetes gives added capabilities only to root.
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              # Where kernel.perf_event_paranoid is 3 or more, as on Debian and Ubuntu,
              # SYS_ADMIN must replace the first three.
              # The last three let the workers and the uploader leave uid 0.
              add: [BPF, PERFMON, CHECKPOINT_RESTORE, SYS_PTRACE, DAC_READ_SEARCH, SYSLOG, SETUID, SETGID, KILL]
            # It must allow bpf and perf_event_open with these capabilities.
            seccompProfile:
              type: RuntimeDefault
            # The default profile hides the files of processes that run under another AppArmor profile.
            appArmorProfile:
              type: Unconfined
          volumeMounts:
            - name: state
              mountPath: /var/lib/bpfsampleprof
      volumes:
        - name: state
          hostPath:
            path: /var/lib/bpfsampleprof-pod
            type: DirectoryOrCreate
