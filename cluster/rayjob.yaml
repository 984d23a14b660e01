# kubectl apply -f cluster/rayjob.yaml, with KubeRay 1.5.1 or later. Change the image, buckets and service account.
# Pods get at the bucket through the service account, or through a secret `framesift-s3` of AWS_* variables.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: framesift
spec:
  entrypoint: framesift run s3://my-bucket/footage --out s3://my-bucket/results --address auto --set resources.gpus=8 --set resources.wait_seconds=1800
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 3600  # the head's logs stay for an hour; idle GPU workers scale down before that
  backoffLimit: 2  # a second attempt does only what is missing, and failures already reported let it exit 0
  rayClusterSpec:
    rayVersion: 2.61.0
    enableInTreeAutoscaling: true
    authOptions:
      mode: token
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # the head runs the driver alone
      template:
        spec:
          serviceAccountName: framesift
          containers:
            - name: ray-head
              image: registry.example.com/framesift:0.1.0
              envFrom:
                - secretRef: {name: framesift-s3, optional: true}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: framesift
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: ray-worker
                image: registry.example.com/framesift:0.1.0
                envFrom:
                  - secretRef: {name: framesift-s3, optional: true}
                resources:
                  requests: {cpu: "15", memory: 48Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "15", memory: 48Gi, nvidia.com/gpu: "1"}
