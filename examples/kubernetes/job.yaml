# A job of four pods with two ranks each, which replaces a rank or a pod that is lost. Put in your
# image and your program. docs/kubernetes.md tells the rest.
#
#   kubectl create secret generic train --from-literal=secret="$(openssl rand -hex 32)"
#   kubectl apply -f job.yaml

# Gives the pods their names: train-0.train, train-1.train, and so on.
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 4 # As many as --hosts.
  parallelism: 4
  backoffLimit: 20 # How many pods may be lost in all.
  template:
    metadata:
      labels:
        app: train
    spec:
      subdomain: train
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
        - name: train
          image: your-registry/your-image
          command: [collectives, run, --hosts, "4", -n, "2", --respawn, --]
          args: [python, train.py]
          env:
            # A successor finds the job at any of these, even while its own name is out of date.
            - name: COLLECTIVES_RENDEZVOUS
              value: tcp://train-0.train:7000,train-1.train:7000,train-2.train:7000
            - name: COLLECTIVES_SECRET
              valueFrom:
                secretKeyRef:
                  name: train
                  key: secret
          resources:
            requests:
              cpu: "2" # At least one for each rank.
      # A rank's state is kept by ranks of other pods, which should not be lost with it.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app: train
      # By default, the pod of a lost node would be replaced only after five minutes.
      tolerations:
        - key: node.kubernetes.io/unreachable
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 30
        - key: node.kubernetes.io/not-ready
          operator: Exists
          effect: NoExecute
          tolerationSeconds: 30
