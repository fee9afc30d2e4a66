"""Scrapes a daemon, and runs Prometheus's own checker."""

import http.client
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from daemon import ROOT, Daemon
from waiting import DEADLINE

SAMPLE = re.compile(r"(\w+)(?:\{(.*)\})? (\S+)")
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')


def promtool(*args: str | Path, stdin: str = "") -> None:
    program = shutil.which("promtool") or shutil.which(ROOT / "build/prometheus/usr/bin/promtool")
    if not program:
        pytest.skip("promtool is missing: run scripts/install-deps.sh --tests")
    result = subprocess.run(
        [program, *args], input=stdin, capture_output=True, text=True, timeout=DEADLINE, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr


@dataclass(frozen=True)
class Sample:
    name: str
    labels: dict[str, str]
    value: float


class Scrape:
    def __init__(self, text: str) -> None:
        self.text = text
        self.samples = []
        for line in text.splitlines():
            if not line.startswith("#"):
                name, labels, value = SAMPLE.fullmatch(line).groups("")
                unquoted = {key: re.sub(r"\\(.)", r"\1", quoted) for key, quoted in LABEL.findall(labels)}
                self.samples.append(Sample(name, unquoted, float(value)))
        assert len({(each.name, *each.labels.items()) for each in self.samples}) == len(self.samples)

    def select(self, name: str, **labels: object) -> list[Sample]:
        wanted = {key: str(value) for key, value in labels.items()}
        return [each for each in self.samples if each.name == name and wanted.items() <= each.labels.items()]

    def total(self, name: str, **labels: object) -> float:
        samples = self.select(name, **labels)
        assert samples, f"there is no {name} with {labels}"
        return sum(each.value for each in samples)

    def by(self, label: str, name: str, **labels: object) -> dict[str, float]:
        """The totals that are not zero."""
        totals: dict[str, float] = {}
        for each in self.select(name, **labels):
            totals[each.labels[label]] = totals.get(each.labels[label], 0) + each.value
        return {key: total for key, total in totals.items() if total}


class Exporter:
    """A daemon with --metrics-listen."""

    def __init__(self, make_daemon: Callable[..., Daemon], *args: str) -> None:
        self.daemon = make_daemon(start=False)
        self.port = self.daemon.free_port()
        self.daemon.restart("--metrics-listen", f"127.0.0.1:{self.port}", *args)

    def request(self, method: str, path: str) -> tuple[http.client.HTTPResponse, str]:
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=DEADLINE)
        try:
            connection.request(method, path)
            response = connection.getresponse()
            return response, response.read().decode()
        finally:
            connection.close()

    def scrape(self) -> Scrape:
        response, text = self.request("GET", "/metrics")
        assert response.status == 200
        assert response.headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
        return Scrape(text)
