# Adds up the previous day's recordings in a bucket, each night. Readers then take that one object in place of them.
# Set the image and the URL. A repeated run writes the same object again, and nothing counts twice.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: bpfsampleprof-rollup
spec:
  # An hour after the day has ended, so that its last intervals have arrived.
  schedule: "0 1 * * *"
  timeZone: Etc/UTC
  jobTemplate:
    spec:
      backoffLimit: 3
      template:
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          containers:
            - name: merge
              image: bpfsampleprof
              imagePullPolicy: IfNotPresent
              command:
                - sh
                - -ec
                - |
                  day=$(date --utc --date=yesterday +%F)Z
                  exec bpfsampleprof merge "$URL" --since "$day" --until "$day" --output "$URL"
              env:
                - name: URL
                  value: s3://profiles/fleet
              envFrom:
                # As for the DaemonSet, but the keys need s3:ListBucket and s3:GetObject beside s3:PutObject.
                - secretRef:
                    name: bpfsampleprof-s3-rollup
              resources:
                requests:
                  cpu: "2"
                  memory: 256Mi
                limits:
                  memory: 4Gi
              securityContext:
                runAsNonRoot: true
                runAsUser: 65534
                runAsGroup: 65534
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities:
                  drop: [ALL]
                seccompProfile:
                  type: RuntimeDefault
