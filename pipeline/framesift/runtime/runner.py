"""Choosing where a step's workers run."""

from typing import Self

from framesift.errors import UsageError
from framesift.runtime import devices
from framesift.runtime.cluster import Cluster
from framesift.runtime.inline_pool import InlinePool
from framesift.runtime.platforms import require_supported
from framesift.runtime.pool import Pool
from framesift.runtime.ray_pool import RayPool
from framesift.runtime.resources import CPUS_PER_CPU_WORKER, Demand, Resources, RunnerName

_RAY_START_SECONDS = 8


class Runner:
    def __init__(self, name: RunnerName, address: str | None, resources: Resources) -> None:
        require_supported()
        if name == "inline" and address:
            raise UsageError("runner=inline uses no cluster; leave out either that or --address")
        self.name, self._resources, self._cluster = name, resources, Cluster(address, resources)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._cluster.__exit__(*error)

    def pool(self, demand: Demand) -> Pool:
        on_ray = self.name == "ray" or (self.name == "auto" and (self._cluster.is_there or self._ray_helps(demand)))
        return RayPool(self._cluster, demand) if on_ray else InlinePool(self._resources, demand)

    def _ray_helps(self, demand: Demand) -> bool:
        gpus = 0 if self._resources.gpus == 0 else devices.gpus()
        if gpus > 1:
            return True
        if gpus and demand.heavy:
            return False
        cores = devices.cores()
        inline_cores = min(cores, self._resources.cpus_per_worker or CPUS_PER_CPU_WORKER) if demand.heavy else 1
        return demand.core_seconds * (1 / inline_cores - 1 / cores) > _RAY_START_SECONDS
