"""The longest paths between the registers, memories and ports of a netlist."""

from collections.abc import Callable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from netlist import Cell, Net, Netlist, SynthesisError, instance_of
from primitives import Costs


@dataclass(frozen=True)
class LongestPath:
    length: float
    instance: str
    """Where it ends."""
    signals: list[str]
    """Its start, the signals on the way that kept their names, and its end."""


def longest_paths(netlist: Netlist, costs_of: Callable[[Cell], Costs]) -> list[LongestPath]:
    """The longest path into each register, memory and output, longest first."""
    costs = {cell: costs_of(cell) for cell in netlist.cells}
    arrival, came_from = _arrivals(netlist, costs)

    ends = [(netlist.names[net], name, net, 0.0) for net, name in netlist.outputs.items()]
    for cell in netlist.cells:
        if setup := costs[cell].setup:
            name = netlist.name_of(cell)
            ends += [
                (name, f"{name} ({cell.kind}.{pin[0]})", net, setup[pin])
                for pin, net in cell.inputs.items()
                if pin in setup
            ]
    ends.sort(key=lambda end: arrival.get(end[2], 0) + end[3], reverse=True)

    paths: dict[str, LongestPath] = {}
    for name, label, net, setup_time in ends:
        signal = name.rpartition("[")[0] if name.endswith("]") else name
        if signal not in paths:
            length = round(arrival.get(net, 0) + setup_time, 3)
            signals = [*_trace(netlist, came_from, net), label]
            paths[signal] = LongestPath(length, instance_of(name), signals)
    return list(paths.values())


def _arrivals(
    netlist: Netlist, costs: dict[Cell, Costs]
) -> tuple[dict[Net, float], dict[Net, Net]]:
    """When each net settles, and which net it waits for."""
    arrival: dict[Net, float] = {}
    sources: dict[Net, list[tuple[Net, float]]] = {}
    for cell in netlist.cells:
        for output, net in cell.outputs.items():
            arrival[net] = costs[cell].launch.get(output, 0)
            arcs = costs[cell].arcs.get(output, {}).items()
            sources[net] = [(cell.inputs[pin], cost) for pin, cost in arcs if pin in cell.inputs]

    graph = {net: [source for source, _ in arcs] for net, arcs in sources.items()}
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as loop:
        names = ", ".join(netlist.names[net] for net in loop.args[1] if net in netlist.names)
        raise SynthesisError(f"a loop has no register: {names}") from None

    came_from: dict[Net, Net] = {}
    for net in order:
        for source, cost in sources.get(net, ()):
            if (time := arrival.get(source, 0) + cost) > arrival[net]:
                arrival[net], came_from[net] = time, source
    return arrival, came_from


def _trace(netlist: Netlist, came_from: dict[Net, Net], net: Net) -> list[str]:
    signals = []
    while True:
        cell = netlist.drivers.get(net)
        if cell is not None and cell.kind.startswith("RAM"):
            signals.append(f"{netlist.name_of(cell)} ({cell.kind})")
        elif net in netlist.names:
            signals.append(netlist.names[net])
        if net not in came_from:
            return signals[::-1]
        net = came_from[net]
