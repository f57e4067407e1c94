"""Turns an estimate into figures, a table and a verdict."""

from collections import Counter
from typing import Any

from flows import Estimate
from paths import LongestPath

BUDGET = {"max_levels": 10, "max_delay_ns": 4.0, "luts": 80_000, "ram_bytes": 2 << 20}
NOTE = "Synthesis estimates by Yosys. They see no placement, routing or fan-out."

_AREA = {
    "luts": "LUTs",
    "flip_flops": "flip-flops",
    "block_rams": "block RAMs",
    "ram_bytes": "RAM bytes",
    "dsps": "DSPs",
}
_COLUMNS = _AREA | {"max_levels": "levels", "max_delay_ns": "delay (ns)"}


def summary(estimate: Estimate, depth: int) -> dict[str, Any]:
    """The whole design's figures, and those of its instances down to `depth`."""
    instances = {
        ".".join(instance.split(".")[:length])
        for instance in estimate.area
        for length in range(1, depth + 1)
        if instance
    }
    modules = {instance: _figures(estimate, instance) for instance in sorted(instances)}
    whole = _figures(estimate, "")
    return {"note": NOTE, **whole, "latches": estimate.latches, "modules": modules}


def _figures(estimate: Estimate, outer: str) -> dict[str, float]:
    def inside(instance: str) -> bool:
        return not outer or f"{instance}.".startswith(f"{outer}.")

    def longest(paths: list[LongestPath]) -> float:
        return max((path.length for path in paths if inside(path.instance)), default=0)

    area = sum((used for name, used in estimate.area.items() if inside(name)), Counter[str]())
    figures: dict[str, float] = {resource: area[resource] for resource in _AREA}
    figures["max_levels"] = longest(estimate.by_levels)
    if estimate.by_delay:
        figures["max_delay_ns"] = longest(estimate.by_delay)
    return figures


def table(top: str, figures: dict[str, Any]) -> str:
    rows = {top: figures}
    rows |= {"  " * (name.count(".") + 1) + name: row for name, row in figures["modules"].items()}
    rows["budget"] = BUDGET
    columns = [key for key in _COLUMNS if key in figures]
    width = max(map(len, rows))

    def number(row: dict[str, Any], key: str) -> str:
        return "" if key not in row else format(row[key], "," if key in _AREA else ".2f")

    lines = [" " * width + "".join(f"{_COLUMNS[key]:>12}" for key in columns)]
    for name, row in rows.items():
        lines.append(name.ljust(width) + "".join(f"{number(row, key):>12}" for key in columns))
    return "\n".join(lines)


def path_list(paths: list[LongestPath], unit: str) -> str:
    return "\n".join(f"{path.length:6.2f} {unit}  {' -> '.join(path.signals)}" for path in paths)


def violations(figures: dict[str, Any]) -> list[str]:
    found = [
        f"{key} is {figures[key]:,}, over the budget of {limit:,}"
        for key, limit in BUDGET.items()
        if figures.get(key, 0) > limit
    ]
    if figures["latches"]:
        found.append(f"latches hold {', '.join(figures['latches'])}")
    return found
