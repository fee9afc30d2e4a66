"""The results as Markdown."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from .plan import PEAK
from .results import PERCENTILES, Experiment, Outcome, Point, Results

NONE = "-"


@dataclass(frozen=True)
class Metric:
    label: str
    scale: float
    lower_is_better: bool = False


METRICS = {
    "iops": Metric("thousand IOPS", 1e-3),
    "iops_per_core": Metric("thousand IOPS per busy core", 1e-3),
    "mean_us": Metric("mean latency, µs", 1, lower_is_better=True),
}


def figure(value: float | None) -> str:
    if value is None:
        return NONE
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def _text(text: str) -> str:
    return re.sub(r"([\\`*|<\[])", r"\\\1", " ".join(text.split()))


def table(header: list[str], rows: Iterable[list[str]], text_columns: int = 1) -> str:
    rule = ["---"] * text_columns + ["--:"] * (len(header) - text_columns)
    return "\n".join(f"| {' | '.join(map(_text, row))} |" for row in [header, rule, *rows])


def _ratio(outcome: Outcome, other: Outcome, metric: str) -> str:
    """Round by round, since a machine's speed drifts."""
    pairs = zip(outcome.values(metric), other.values(metric), strict=False)
    ratios = [value / base for value, base in pairs if base]
    return f"{median(ratios):.2f}" if ratios else NONE


def _cell(outcome: Outcome, metric: str) -> str:
    values, middle = outcome.values(metric), outcome.median(metric)
    if not middle:
        return "failed" if outcome.error else NONE
    spread = f" ±{(max(values) - min(values)) / 2 / middle:.0%}" if len(values) > 1 else ""
    return figure(middle * METRICS[metric].scale) + spread


def _best(outcomes: Iterable[Outcome], metric: str) -> Outcome:
    sign = -1 if METRICS[metric].lower_is_better else 1
    measured = [outcome for outcome in outcomes if outcome.median(metric)]
    return max(measured, key=lambda outcome: sign * (outcome.median(metric) or 0), default=Outcome())


def _metric_table(results: Results, names: list[str], points: list[Point], metric: str) -> str:
    columns = {name: [name] for name in names}
    rivals = []  # of the first; a group stands for its members
    for name in names:
        group = results.contenders[name].group if name in results.contenders else ""
        if group:
            columns.setdefault(f"best of {group}", []).append(name)
        if name != names[0]:
            rivals.append(f"best of {group}" if group else name)
    rivals = list(dict.fromkeys(rivals))
    rows = []
    for point in points:
        case = point.case
        outcomes = {title: _best(map(point.outcome, members), metric) for title, members in columns.items()}
        outcomes |= {name: point.outcome(name) for name in names}
        cells = [_cell(outcome, metric) for outcome in outcomes.values()]
        ratios = [_ratio(outcomes[names[0]], outcomes[rival], metric) for rival in rivals]
        rows.append([case.name, f"{case.pairs * case.connections} x {case.depth}", *cells, *ratios])
    header = [METRICS[metric].label, "Connections x depth", *columns]
    return table(header + [f"{names[0]} ÷ {rival}" for rival in rivals], rows)


def _baseline_rows(names: list[str], points: list[Point]) -> Iterator[list[str]]:
    for point in points:
        case = point.case
        if case.baseline == PEAK:
            bases = [other for other in points if other.case.series == case.series]
            bases = bases if len(bases) > 1 else []
        else:
            bases = [other for other in points if other.case.name == case.baseline]
        if bases and case.metric in METRICS:
            row = [f"{case.name} ÷ {case.baseline}"]
            for name in names:
                base = _best((other.outcome(name) for other in bases), case.metric)
                row.append(_ratio(point.outcome(name), base, case.metric))
            yield row


def _cpu_cell(outcome: Outcome) -> str:
    cost, cores = outcome.median("cpu_ns_per_io"), outcome.median("cpu_cores")
    return NONE if cost is None or cores is None else f"{figure(cost)} ({cores:.2f})"


def _omissions(experiment: Experiment) -> Iterator[str]:
    cases: dict[str, list[str]] = {}
    for point in experiment.points:
        reasons = [f"Not run, because {point.skipped}"] if point.skipped else []
        for name, outcome in point.outcomes.items():
            if outcome.error:
                reasons.append(f"Failed, for {name} ({outcome.error.splitlines()[0]})")
            elif outcome.skipped:
                reasons.append(f"Not run, because {outcome.skipped}")
            elif not outcome.samples:
                reasons.append(f"Not reached, for {name}")
        for reason in dict.fromkeys(reasons):
            cases.setdefault(reason, []).append(point.case.name)
    for reason, names in cases.items():
        yield _text(f"{reason}: {', '.join(names)}.")


def _sections(results: Results, experiment: Experiment) -> Iterator[str]:
    names, points = experiment.names(), experiment.measured()
    for metric in METRICS:
        shown = (metric, "iops_per_core") if metric == "iops" else (metric,)
        if chosen := [point for point in points if point.case.metric in shown]:
            yield _metric_table(results, names, chosen, metric)
    if rows := list(_baseline_rows(names, points)):
        yield table(["Relative", *names], rows)
    if rows := [
        [point.case.name, name, *(figure(point.outcome(name).median(key)) for key in PERCENTILES)]
        for point in points
        for name in names
        if point.case.metric == "mean_us"
    ]:
        yield table(["Latency, µs", "Contender", *(key.removesuffix("_us") for key in PERCENTILES)], rows, 2)
    if rows := [[point.case.name, *(_cpu_cell(point.outcome(name)) for name in names)] for point in points]:
        yield table(["Target's CPU, ns per I/O (cores busy)", *names], rows)
    yield from _omissions(experiment)


def _method(results: Results) -> Iterator[str]:
    method = results.method
    if not results.finished:
        yield "**The run was interrupted**, so some figures have fewer rounds."
    hosts = [
        f"CPUs {_cpus(cpus)} of {host or 'the same machine'}" for host, cpus in method.initiator_cpus.items()
    ]
    shared = set(method.target_cpus) & set(method.initiator_cpus.get("", []))
    yield _text(
        f"Started {results.started}. {method.transport} to {method.address}, with the target on CPUs "
        f"{_cpus(method.target_cpus)} and {method.initiator} on {'; '.join(hosts)}. "
        + ("The two sides share CPUs, which spoils the figures. " if shared else "")
        + f"The disks hold {method.disk_mib} MiB in all. Each figure is the median of {method.rounds} x "
        f"{method.seconds:g} s, each after {method.warm_up_s:g} s of warm-up; ± is half of the rounds' range."
    )
    yield _text("; ".join(f"{name}: {fact}" for name, fact in results.hardware.items()) + ".")
    rows = []
    for name, contender in results.contenders.items():
        calls = [(call.method, call.params) for call in contender.before_init + contender.after_init]
        calls += [("transport", contender.transport)] if contender.transport else []
        tuning = "; ".join(f"{title} {json.dumps(params)}" for title, params in calls)
        rows.append([name, results.contender_versions.get(name, NONE), contender.command, tuning or NONE])
    yield table(["Contender", "Version", "Command", "Tuning"], rows, 4)


def _cpus(cpus: list[int]) -> str:
    return ",".join(map(str, cpus)) or "none"


def markdown(results: Results, plots: dict[str, str]) -> str:
    """`plots` has the file's name for each experiment that has one."""
    parts = ["# Benchmark results", *_method(results)]
    for name, experiment in results.experiments.items():
        parts.append(f"## {_text(experiment.title)} ({name})")
        parts += [f"![{name}]({plots[name]})"] if name in plots else []
        parts += _sections(results, experiment)
    return "\n\n".join(parts) + "\n"
