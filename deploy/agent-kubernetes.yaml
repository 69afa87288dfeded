# Agents, each with one GPU and a volume of its own. Change the lines marked "yours". See docs/operating.md.
# For AMD: --device hip, amd.com/gpu, and the nodes' video and render groups in supplementalGroups.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: holdpace-agent
spec:
  serviceName: holdpace-agent
  replicas: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app.kubernetes.io/name: holdpace-agent }
  template:
    metadata:
      labels: { app.kubernetes.io/name: holdpace-agent }
    spec:
      # A testbed is one kind of machine.
      nodeSelector: { holdpace-testbed: h100 } # yours
      automountServiceAccountToken: false
      # Else a Kubernetes service called holdpace would set HOLDPACE_* variables.
      enableServiceLinks: false
      # The pod's first process then collects the processes that a build leaves behind.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      tolerations:
        - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
      containers:
        - name: agent
          image: registry.example.com/holdpace-agent:1 # yours, from deploy/agent.Dockerfile
          args: [agent, --device, cuda, --no-forks]
          env:
            - { name: HOLDPACE_URL, value: "https://perf.example.com" } # yours
            - { name: HOLDPACE_PROJECT, value: engine } # yours
            - { name: HOLDPACE_TESTBED, value: h100 } # yours
            - name: HOLDPACE_TOKEN
              valueFrom:
                secretKeyRef: { name: holdpace-agent, key: token }
          resources:
            # Limits alone, in whole cores: with the static CPU policy the pod gets cores of its own.
            limits: { cpu: "8", memory: 32Gi, nvidia.com/gpu: "1" }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: home, mountPath: /var/lib/holdpace }
            - { name: shared-memory, mountPath: /dev/shm }
      volumes:
        - { name: shared-memory, emptyDir: { medium: Memory } }
  volumeClaimTemplates:
    # Checkouts, builds, and the reports that wait for the service.
    - metadata: { name: home }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
