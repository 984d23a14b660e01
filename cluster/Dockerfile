# From the repository's root:  docker build -f cluster/Dockerfile -t framesift .
# torch's wheel brings CUDA, so the host needs only the driver and the NVIDIA container toolkit.
FROM python:3.11-slim
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility RAY_USAGE_STATS_ENABLED=0

# KubeRay's probes use wget; the VM launcher uses rsync and ssh.
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client procps rsync wget \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY pipeline /src/pipeline
# ray[default] has the job server and the autoscaler.
RUN pip install --no-cache-dir /src "ray[default]" boto3

RUN useradd --create-home --uid 1000 ray
USER ray
WORKDIR /home/ray
COPY jobs jobs
