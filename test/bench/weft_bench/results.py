"""What a run found, and the file that holds it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from .contenders import Contender
from .decode import decode, read_text
from .errors import BenchError
from .plan import Case

VERSION = 1
PERCENTILES = {f"p{percent:g}_us": percent for percent in (50, 90, 99, 99.9, 99.99, 99.999)}

Sample = dict[str, float]


@dataclass
class Outcome:
    """One contender at one case."""

    samples: list[Sample] = field(default_factory=list)  # one for each round
    skipped: str = ""
    error: str = ""

    def values(self, metric: str) -> list[float]:
        """None after an error, and none unless every round has it."""
        complete = not self.error and all(metric in sample for sample in self.samples)
        return [sample[metric] for sample in self.samples] if complete else []

    def median(self, metric: str) -> float | None:
        return median(values) if (values := self.values(metric)) else None


@dataclass
class Point:
    case: Case
    skipped: str = ""
    outcomes: dict[str, Outcome] = field(default_factory=dict)

    def outcome(self, contender: str) -> Outcome:
        return self.outcomes.get(contender, Outcome())


@dataclass
class Experiment:
    title: str
    x_label: str
    points: list[Point]

    def measured(self) -> list[Point]:
        return [point for point in self.points if any(o.samples for o in point.outcomes.values())]

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for point in self.points for name in point.outcomes))


@dataclass(frozen=True)
class Method:
    transport: str
    address: str
    initiator: str
    target_cpus: list[int]
    initiator_cpus: dict[str, list[int]]  # by host; "" is the target's machine
    rounds: int
    seconds: float
    warm_up_s: float
    disk_mib: int


@dataclass
class Results:
    version: int
    started: str
    finished: bool
    hardware: dict[str, str]
    method: Method
    contenders: dict[str, Contender]
    contender_versions: dict[str, str]
    experiments: dict[str, Experiment]

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".tmp")
        draft.write_text(json.dumps(asdict(self), indent=1) + "\n")
        draft.replace(path)


def load(path: Path) -> Results:
    try:
        document = json.loads(read_text(path, limit_mib=256))
        if not isinstance(document, dict) or document.get("version") != VERSION:
            raise BenchError(f"it is not a file of results in version {VERSION}")
        results = decode(Results, document, "results")
        for name in results.experiments:
            if not name.replace("-", "").isalnum():  # it names a file
                raise BenchError(f"{name!r} is not the name of an experiment")
    except (BenchError, ValueError, OverflowError, RecursionError) as error:
        raise BenchError(f"{path}: {error}") from None
    return results
