"""A target in front of the cluster."""

from pathlib import Path
from typing import Any

from ceph_cluster import POOL, Cluster
from daemon import Daemon
from nvme import Namespace
from target import Target

CLUSTER = "ceph"


class Gateway(Target):
    """Gateways with different numbers can serve one subsystem together."""

    def __init__(self, daemon: Daemon, cluster: Cluster, number: int = 0) -> None:
        self._cntlids = {"min_cntlid": 1000 * number + 1, "max_cntlid": 1000 * number + 1000}
        super().__init__(daemon, daemon.directory)
        self.rpc("bdev_rbd_register_cluster", name=CLUSTER, **cluster.access())

    def add_subsystem(self, nqn: str, *addresses: Any, **options: Any) -> None:
        super().add_subsystem(nqn, *addresses, **self._cntlids | options)

    def open_image(self, image: str, **options: Any) -> str:
        params = {"pool_name": POOL, "rbd_name": image, "block_size": 512, "cluster_name": CLUSTER}
        return str(self.rpc("bdev_rbd_create", **params | options))

    def serve(self, image: str, **options: Any) -> Namespace:
        return self.export(self.open_image(image, **options))

    def bdev(self, name: str = "Ceph0") -> Any:
        return self.rpc("bdev_get_bdevs", name=name)[0]

    def save(self) -> Path:
        path = self.daemon.directory / "saved.json"
        path.write_text(self.daemon.rpc_py("save_config").stdout)
        return path
