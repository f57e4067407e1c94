"""A flattened netlist from Yosys, with the names that its nets have in the source."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Net = int
Pin = tuple[str, int]
"""A port, and a bit of it."""


class SynthesisError(Exception):
    """The design cannot be measured."""


@dataclass(frozen=True, eq=False)
class Cell:
    """One primitive. Pins that are tied to a constant are left out."""

    name: str
    kind: str
    inputs: dict[Pin, Net]
    outputs: dict[Pin, Net]

    @property
    def is_logic(self) -> bool:
        return self.kind.startswith(("$lut", "LUT", "INV", "MUXF", "CARRY"))


class Netlist:
    def __init__(self, path: Path, top: str) -> None:
        module = json.loads(path.read_bytes())["modules"][top]
        self.cells = [
            Cell(name, cell["type"], _pins(cell, "input"), _pins(cell, "output"))
            for name, cell in module["cells"].items()
        ]
        self.drivers = {net: cell for cell in self.cells for net in cell.outputs.values()}
        self.names = _best_names(module["netnames"])
        self.outputs = {
            net: name
            for port, wire in module["ports"].items()
            if wire["direction"] == "output"
            for net, name in _named_bits(port, wire)
        }

    def name_of(self, cell: Cell) -> str:
        """A memory keeps its name. A register is known by the signal that it holds."""
        if not cell.name.startswith("$"):
            return re.sub(r"(\.\d+)+$", "", cell.name)
        named = (self.names[net] for net in cell.outputs.values() if net in self.names)
        return next(named, cell.kind)

    def owners(self) -> dict[Cell, str]:
        """The instance that each cell is charged to.

        Flattening merges logic across modules, so logic goes with a register that it feeds.
        """
        owners = {c: instance_of(self.name_of(c)) for c in self.cells if not c.is_logic}
        roots = [(list(cell.inputs.values()), owner) for cell, owner in owners.items()]
        roots += [([net], instance_of(self.names[net])) for net in self.outputs]
        for nets, owner in roots:
            while nets:
                cell = self.drivers.get(nets.pop())
                if cell is not None and cell not in owners:
                    owners[cell] = owner
                    nets.extend(cell.inputs.values())
        return {cell: owners.get(cell, "") for cell in self.cells}


def instance_of(signal: str) -> str:
    return signal.rpartition(".")[0]


def _pins(cell: dict[str, Any], direction: str) -> dict[Pin, Net]:
    return {
        (port, bit): net
        for port, nets in cell["connections"].items()
        if cell["port_directions"][port] == direction
        for bit, net in enumerate(nets)
        if isinstance(net, int)
    }


def _named_bits(name: str, wire: dict[str, Any]) -> Iterator[tuple[Net, str]]:
    for bit, net in enumerate(wire["bits"], wire.get("offset", 0)):
        if isinstance(net, int):
            yield net, f"{name}[{bit}]" if len(wire["bits"]) > 1 else name


def _best_names(wires: dict[str, Any]) -> dict[Net, str]:
    """A net has a name in each module that it crosses. The one nearest its driver wins."""

    def nearness(name: str) -> tuple[bool, bool, bool, int]:
        signal = name.rpartition(".")[2].partition("[")[0]
        return signal[-2:] == "_q", signal[-2:] == "_o", signal[-2:] != "_i", name.count(".")

    public = sorted((name for name in wires if "$" not in name), key=nearness)
    return {net: bit for name in public for net, bit in _named_bits(name, wires[name])}
