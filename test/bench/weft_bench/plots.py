"""A picture for each experiment. Only this module needs matplotlib."""

from collections.abc import Callable
from functools import partial
from math import ceil
from pathlib import Path

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, NullFormatter

from .results import PERCENTILES, Experiment, Point
from .tables import METRICS, figure

WIDTH_INCHES = 9
CHART_INCHES = 2.6
COLUMNS_MAX = 3
MARKERS = "os^Dv<>P"

Panel = Callable[[Axes, list[str]], None]


def _bars(points: list[Point], axes: Axes, names: list[str]) -> None:
    key = points[0].case.metric
    scale, height = METRICS[key].scale, 0.84 / len(names)
    for row, point in enumerate(points):
        for index, name in enumerate(names):
            if middle := point.outcome(name).median(key):
                values = point.outcome(name).values(key)
                y = row + (index - (len(names) - 1) / 2) * height
                axes.barh(y, middle * scale, height, color=f"C{index}")
                axes.hlines(y, min(values) * scale, max(values) * scale, color="black", linewidth=0.7)
                axes.text(max(values) * scale, y, f" {figure(middle * scale)}", va="center", size=7)
    axes.set_yticks(range(len(points)), [point.case.name for point in points])
    axes.set_ylim(len(points) - 0.5, -0.5)
    axes.margins(x=0.08)
    axes.set_xlabel(METRICS[key].label + (" (lower is better)" if METRICS[key].lower_is_better else ""))


def _line(axes: Axes, index: int, values: list[float | None], scale: float = 1) -> None:
    known = {x: value * scale for x, value in enumerate(values) if value}
    axes.plot(
        list(known), list(known.values()), color=f"C{index}", marker=MARKERS[index % len(MARKERS)], ms=4
    )


def _sweep(points: list[Point], x_label: str, axes: Axes, names: list[str]) -> None:
    key = points[0].case.metric
    for index, name in enumerate(names):
        _line(axes, index, [point.outcome(name).median(key) for point in points], METRICS[key].scale)
    axes.set_xticks(range(len(points)), [str(point.case.x) for point in points])
    axes.set(title=points[0].case.series, xlabel=x_label, ylabel=METRICS[key].label)
    axes.set_ylim(0, axes.get_ylim()[1] * 1.08)


def _percentiles(point: Point, axes: Axes, names: list[str]) -> None:
    for index, name in enumerate(names):
        _line(axes, index, [point.outcome(name).median(key) for key in PERCENTILES])
    axes.set_xticks(range(len(PERCENTILES)), [f"{percent:g}" for percent in PERCENTILES.values()])
    axes.tick_params("x", labelsize=7)
    axes.set(title=point.case.name, xlabel="percentile", ylabel="µs", yscale="log")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.yaxis.set_minor_formatter(NullFormatter())


def _rows(experiment: Experiment, names: list[str]) -> list[tuple[float, list[Panel]]]:
    """Each with its height in inches."""
    series: dict[str, list[Point]] = {}
    scales: dict[tuple[str, bool], list[Point]] = {}  # large I/Os would vanish beside small ones
    charts: list[Panel] = []
    is_sweep = len({point.case.x for point in experiment.measured()}) > 1
    for point in experiment.measured():
        case = point.case
        if is_sweep and case.metric in METRICS:
            series.setdefault(case.series, []).append(point)
        elif case.metric in METRICS:
            scales.setdefault((case.metric, case.io_bytes > 16384), []).append(point)
    if [metric for metric, _ in scales] == ["mean_us"]:
        charts += [partial(_percentiles, point) for point in experiment.measured() if _has_percentiles(point)]
    charts += [partial(_sweep, points, experiment.x_label) for points in series.values()]
    rows: list[tuple[float, list[Panel]]] = [
        (len(points) * (0.12 * len(names) + 0.08), [partial(_bars, points)]) for points in scales.values()
    ]
    return rows + [
        (CHART_INCHES - 0.6, charts[at : at + COLUMNS_MAX]) for at in range(0, len(charts), COLUMNS_MAX)
    ]


def _has_percentiles(point: Point) -> bool:
    return any(outcome.median(key) for outcome in point.outcomes.values() for key in PERCENTILES)


def draw(experiment: Experiment, path: Path) -> bool:
    """False if there is nothing to draw."""
    names = experiment.names()
    rows = _rows(experiment, names)
    if not rows:
        return False
    with rc_context(
        {
            "font.size": 8,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "text.parse_math": False,
            "svg.fonttype": "none",  # text stays text, which keeps the file small
            "svg.hashsalt": "weft",  # and the same results give the same file
        }
    ):
        heights = [height for height, _ in rows]
        columns = max(len(panels) for _, panels in rows)
        margin_inches = 0.55 * len(rows) + 0.35 + 0.2 * ceil(len(names) / 5)
        picture = Figure((WIDTH_INCHES, sum(heights) + margin_inches), layout="constrained")
        grid = picture.add_gridspec(len(rows), columns, height_ratios=heights)
        for row, (_, panels) in enumerate(rows):
            for column, panel in enumerate(panels):
                panel(picture.add_subplot(grid[row, column] if len(panels) > 1 else grid[row, :]), names)
        picture.suptitle(experiment.title, size=11)
        patches = [Patch(color=f"C{index}") for index in range(len(names))]
        picture.legend(patches, names, loc="outside lower center", ncols=min(len(names), 5), frameon=False)
        picture.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
    return True
