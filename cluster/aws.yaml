# For Ray's VM launcher. Change the image, the AMI (one with Docker and the NVIDIA toolkit) and the instance profile.
#   ray up cluster/aws.yaml
#   ray exec cluster/aws.yaml 'framesift run s3://my-bucket/footage --out s3://my-bucket/results --address auto --set resources.gpus=8'
# The launcher's security group opens SSH alone to the outside.
cluster_name: framesift
max_workers: 8
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false
auth:
  ssh_user: ubuntu
docker:
  image: registry.example.com/framesift:0.1.0
  container_name: framesift
  worker_run_options: ["--gpus all"]
head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # the head runs the driver alone
    node_config:
      InstanceType: m6i.xlarge
      <<: &machine
        ImageId: ami-00000000000000000
        IamInstanceProfile: {Name: framesift}  # gives access to the bucket and, on the head, to EC2
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200}}
  gpu:
    resources: {}
    min_workers: 0
    max_workers: 8
    node_config:
      InstanceType: g6.4xlarge
      <<: *machine
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
