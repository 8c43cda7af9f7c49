apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-tpp
spec:
  replicas: 2 # more than the topic has partitions only stand by
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-tpp
  template:
    metadata:
      labels:
        app.kubernetes.io/name: stream-tpp
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # they would arrive as STREAM_TPP_* variables
      terminationGracePeriodSeconds: 60 # for the last snapshot
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: stream-tpp
      containers:
        - name: worker
          image: stream-tpp
          args: [run, $(SOURCE), --http, "0.0.0.0:9100"]
          envFrom:
            - configMapRef: {name: stream-tpp}
          env:
            - name: STREAM_TPP_SASL_USERNAME
              valueFrom:
                secretKeyRef: {name: stream-tpp-kafka, key: username}
            - name: STREAM_TPP_SASL_PASSWORD
              valueFrom:
                secretKeyRef: {name: stream-tpp-kafka, key: password}
          ports:
            - {name: http, containerPort: 9100}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi} # no CPU limit: a throttled worker can miss its heartbeats
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: tmp # compiled kernels; the state is in Kafka
          emptyDir: {sizeLimit: 256Mi}
