# A node, and a job that needs 1 GiB under a limit of 512 MiB. First:
#   farheap keygen key && kubectl create secret generic farheap --from-file=key
apiVersion: v1
kind: Service
metadata: {name: memory-node}
spec:
  selector: {app: memory-node}
  ports: [{port: 7411}]
---
apiVersion: v1
kind: Pod
metadata:
  name: memory-node
  labels: {app: memory-node}
spec:
  # It waits for its clients to move their pages.
  terminationGracePeriodSeconds: 1800
  containers:
    - name: node
      image: farheap
      imagePullPolicy: IfNotPresent
      args: [serve, --listen, "tcp://0.0.0.0:7411", --capacity, 3G, --key-file, /secret/key]
      readinessProbe: {tcpSocket: {port: 7411}}
      resources: {limits: {memory: 4Gi}}
      volumeMounts: [{name: key, mountPath: /secret, readOnly: true}]
  volumes: [{name: key, secret: {secretName: farheap, defaultMode: 0400}}]
---
apiVersion: batch/v1
kind: Job
metadata: {name: paged-job}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: job
          image: farheap
          imagePullPolicy: IfNotPresent
          args: [run, --remote, "tcp://memory-node", --key-file, /secret/key, --summary, --,
                 sh, -c, "head -c 1G /dev/urandom | tail -c 1G | sha256sum"]
          # One way to userfaultfd. docs/containers.md has those that grant less.
          securityContext:
            capabilities: {add: [SYS_PTRACE]}
            seccompProfile: {type: Unconfined}
          resources: {limits: {memory: 512Mi}}
          volumeMounts: [{name: key, mountPath: /secret, readOnly: true}]
      volumes: [{name: key, secret: {secretName: farheap, defaultMode: 0400}}]
