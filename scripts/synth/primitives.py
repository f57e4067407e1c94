"""What each UltraScale+ primitive costs in area, in logic levels and in delay."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from netlist import Cell, Pin, SynthesisError

_LUTRAM_LUTS = {"RAM32M": 4, "RAM64M": 4, "RAM32M16": 8, "RAM64M8": 8}
_LUTRAM_LUTS |= {"RAM32X16DR8": 8, "RAM64X8SW": 8}
_RAM_KILOBITS = {"RAMB18E2": 18, "RAMB36E2": 36, "URAM288": 288}

# Yosys's library has no figures for single-port LUTRAM, which takes those of its slowest LUTRAM.
_LUTRAM_NS = {"launch": 1.55, "read": 1.04, "setup": 0.654}


def area(kind: str) -> Counter[str]:
    if kind.startswith(("$lut", "LUT", "INV", "SRL")):
        return Counter(luts=1)
    if kind in _LUTRAM_LUTS:
        return Counter(luts=_LUTRAM_LUTS[kind])
    if shape := re.fullmatch(r"RAM(\d+)X1([SD])", kind):
        return Counter(luts=max(int(shape[1]) // 64, 1) * (2 if shape[2] == "D" else 1))
    if kind in _RAM_KILOBITS:
        return Counter(block_rams=1, ram_bytes=_RAM_KILOBITS[kind] * 1024 // 8)
    if kind.startswith("FD"):
        return Counter(flip_flops=1)
    if kind.startswith("DSP"):
        return Counter(dsps=1)
    if kind.startswith(("CARRY", "MUXF", "LD")):
        return Counter()
    raise SynthesisError(f"the area of a {kind} is unknown\nhelp: add it to {__file__}")


@dataclass
class Costs:
    """The ways in which paths start at a cell, cross it and end at it."""

    launch: dict[Pin, float] = field(default_factory=dict)
    arcs: dict[Pin, dict[Pin, float]] = field(default_factory=dict)
    """By output, then input."""
    setup: dict[Pin, float] = field(default_factory=dict)


def levels(cell: Cell) -> Costs:
    """A LUT or a LUTRAM's read is 1, entering a carry chain 0.5, each further link 0.05."""
    if cell.kind == "CARRY4":
        return Costs(arcs={out: _carry_inputs(cell, out) for out in cell.outputs})
    if cell.is_logic:
        return Costs(arcs={out: dict.fromkeys(cell.inputs, 1.0) for out in cell.outputs})
    if _is_lutram(cell):
        return _lutram(cell, launch=1, read=1, setup=0)
    return Costs(launch=dict.fromkeys(cell.outputs, 0), setup=dict.fromkeys(cell.inputs, 0))


def _carry_inputs(cell: Cell, output: Pin) -> dict[Pin, float]:
    return {pin: 0.05 if pin[0] == "CI" else 0.5 for pin in cell.inputs if pin[1] <= output[1]}


def _is_lutram(cell: Cell) -> bool:
    return re.match(r"RAM\d|SRL", cell.kind) is not None


def _lutram(cell: Cell, launch: float, read: float, setup: float) -> Costs:
    """Only an output's own address reaches it within the cycle."""

    def address(output: str) -> dict[Pin, float]:
        port = {"DP": r"DPRA\d?", "DO": f"ADDR{output[2:]}"}.get(output[:2], r"A\d?")
        return {pin: read for pin in cell.inputs if re.fullmatch(port, pin[0])}

    return Costs(
        launch=dict.fromkeys(cell.outputs, launch),
        arcs={out: address(out[0]) for out in cell.outputs},
        setup=dict.fromkeys(cell.inputs, setup),
    )


class DelayLibrary:
    """Nanoseconds from the `specify` blocks of Yosys's 7-series cells, at their slowest."""

    def __init__(self, path: Path) -> None:
        modules = json.loads(path.read_bytes())["modules"]
        self._costs = cache(lambda kind: _specified(modules[kind]))

    def delays(self, cell: Cell) -> Costs:
        costs = self._costs(cell.kind)
        if costs.launch or costs.arcs:
            return costs
        return _lutram(cell, **_LUTRAM_NS) if _is_lutram(cell) else levels(cell)


def _specified(module: dict[str, Any]) -> Costs:
    pins = {
        net: (name, bit)
        for name, port in module["ports"].items()
        for bit, net in enumerate(port["bits"])
    }
    costs = Costs()
    for rule in module["cells"].values():
        if not rule["type"].startswith("$spec"):
            continue
        times = ("T_RISE_MAX", "T_FALL_MAX", "T_LIMIT_MAX")
        delay = max(int(rule["parameters"].get(time, "0"), 2) for time in times) / 1000
        ends = ([pins[net] for net in rule["connections"][end]] for end in ("SRC", "DST"))
        for source, target in product(*ends):
            if rule["type"] == "$specrule":
                table, pin = costs.setup, source
            elif rule["type"] == "$specify3":
                table, pin = costs.launch, target
            else:
                table, pin = costs.arcs.setdefault(target, {}), source
            table[pin] = max(table.get(pin, 0), delay)
    if costs.launch:
        inputs = (p for p in pins.values() if module["ports"][p[0]]["direction"] == "input")
        costs.setup = dict.fromkeys(inputs, 0.0) | costs.setup
    return costs
