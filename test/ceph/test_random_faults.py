"""Three gateways keep a model's data and reservations under random faults. `make soak-ceph` runs longer.

A seed decides the faults and the hosts' choices, but not how they interleave.
"""

import os
import random
import time
from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from functools import partial

from gateway import wait_until_all_serve
from go_between import GoBetween
from model_hosts import Contenders, Writer
from outages import cut_off
from workload import Background

SECONDS = float(os.environ.get("SOAK_SECONDS", "0"))  # the round that is under way is finished
SEED = int(os.environ.get("SOAK_SEED", "1"))
BRIEF, LONG = (0.1, 3), (7, 10)  # in seconds: too short to be fenced for, and long enough


class Faults:
    def __init__(self, cluster, gateways, rng):
        self.cluster, self.gateways, self.rng = cluster, gateways, rng
        self.saved = {gateway: gateway.save() for gateway in gateways}

    def round(self):
        """Each kind once, and the quick ones more often, in any order."""
        faults = (
            [self.stop_briefly] * 3 + [self.kill, self.pause_cluster] * 2 + [self.stop_for_long, self.cut]
        )
        faults += [self.restart, self.stop_two, self.kill_while_paused, self.stop_while_paused]
        faults += [self.upgrade, self.upgrade_slowly]
        self.rng.shuffle(faults)
        return faults

    def linger(self, bounds):
        time.sleep(self.rng.uniform(*bounds))

    def stop_briefly(self, victim):
        with victim.stopped():
            self.linger(BRIEF)

    def stop_for_long(self, victim):
        with victim.stopped():
            self.linger(LONG)

    def stop_two(self, victim):
        with victim.stopped():
            self.linger(BRIEF)
            self.stop_briefly(self.rng.choice([each for each in self.gateways if each is not victim]))
            self.linger(BRIEF)

    def cut(self, victim):
        with cut_off(victim):
            self.linger(self.rng.choice((BRIEF, LONG)))

    def kill(self, victim):
        victim.daemon.kill()
        self.linger(BRIEF)
        self.restart(victim)

    def restart(self, victim):
        victim.restart("--json", self.saved[victim])

    def upgrade(self, victim):
        """It is refused if an earlier fault has left the gateway shut out."""
        victim.daemon.has_taken_over(victim.daemon.spawn_successor())

    def upgrade_slowly(self, victim):
        with GoBetween(victim.daemon) as upgrade:
            if upgrade.reaches("state"):
                self.linger(BRIEF)
            if self.rng.random() < 0.5:
                upgrade.successor.kill()
            upgrade.finish()

    def pause_cluster(self, _):
        with self.cluster.frozen(self.rng.choice(("ceph-osd", "ceph-osd", "ceph-mon"))):
            self.linger(BRIEF)

    def kill_while_paused(self, victim):
        with self.cluster.frozen():
            self.linger(BRIEF)
            victim.daemon.kill()
        self.restart(victim)

    def stop_while_paused(self, victim):
        with ExitStack() as stop:
            with self.cluster.frozen():
                self.linger(BRIEF)
                stop.enter_context(victim.stopped())
            self.linger(BRIEF)


def step(model):
    try:
        model.step()
    except AssertionError as error:
        error.add_note("\n".join(sorted(line for host in model.hosts for line in host.history)))
        raise


def test_three_gateways_keep_data_and_reservations(cluster, make_gateway):
    gateways, rng = [make_gateway() for _ in range(3)], random.Random(SEED)
    images = [cluster.new_image() for _ in range(3)]
    [(crowded, quiet, reserved)] = {tuple(map(each.serve, images)) for each in gateways}
    faults, done, end = Faults(cluster, gateways, rng), Counter(), time.monotonic() + SECONDS
    models = [Writer(number, gateways, disk, SEED) for number, disk in enumerate((crowded, crowded, quiet))]
    models.append(Contenders(gateways, reserved, SEED))
    hosts = [host for model in models for host in model.hosts]
    with ExitStack() as cleanup:
        for path in (path for host in hosts for path in host.paths):
            cleanup.callback(path.close)
        while not done or time.monotonic() < end:
            with ExitStack() as running:
                loads = [running.enter_context(Background(partial(step, model))) for model in models]
                for fault in faults.round():
                    victim = rng.choice(gateways)
                    print(
                        f"{datetime.now():%T.%f}",
                        fault.__name__,
                        "gateway",
                        gateways.index(victim),
                        flush=True,
                    )
                    fault(victim)
                    done[fault.__name__] += 1
                    for load in loads:
                        load.wait_for_progress()
            for name in "Ceph0", "Ceph1", "Ceph2":
                wait_until_all_serve(*gateways, name=name)
            for model in models:
                model.check()
    retries = sum(host.retries for host in hosts)
    print(f"seed {SEED}: {done.total()} faults, {retries} retries, steps {[model.steps for model in models]}")
    assert retries, "no fault reached a host"
