apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: poolwatch
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: poolwatch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: poolwatch
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: poolwatch # as built from the Dockerfile, and pushed to your registry
          args:
            - scan
            - --follow
            - --machine=$(NODE_NAME)
            - --json=/log/findings.json
            - --metrics=/textfile/poolwatch.prom
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests:
              cpu: 10m
              memory: 100Mi
            limits:
              memory: 500Mi
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities: # agent.md in the manual says what each is for
              drop: [ALL]
              add: [SYS_PTRACE, DAC_OVERRIDE, SYS_ADMIN, SETUID, SETGID, KILL]
            seccompProfile:
              type: RuntimeDefault
            # The default profiles keep a container from reading the processes of others.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: textfile
              mountPath: /textfile
            - name: log
              mountPath: /log
      volumes:
        - name: textfile
          hostPath:
            path: /var/lib/prometheus/node-exporter
            type: DirectoryOrCreate
        - name: log
          hostPath:
            path: /var/log/poolwatch
            type: DirectoryOrCreate
