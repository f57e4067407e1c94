"""Runs Yosys, and measures the netlists that it makes.

Each figure has its own netlist. Area comes from the usual UltraScale+ flow. Levels come from the
same flow mapped to plain 6-input LUTs. Delay comes from the 7-series flow, because only those
cells have timing in Yosys.
"""

import os
import subprocess
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import primitives
from netlist import Netlist, SynthesisError
from paths import LongestPath, longest_paths

_XILINX = "synth_xilinx -flatten -noiopad -noclkbuf"


@dataclass(frozen=True)
class Design:
    file_list: Path
    top: str
    folder: Path
    """For netlists and logs."""


@dataclass(frozen=True)
class Estimate:
    area: dict[str, Counter[str]]
    """By instance, without the instances inside it."""
    latches: list[str]
    by_levels: list[LongestPath]
    by_delay: list[LongestPath]
    """Empty in a quick estimate."""


def quick_estimate(design: Design) -> Estimate:
    """Levels, and a rougher area, from one netlist."""
    _yosys(design, "ultrascale", [*_up_to_luts(design), *_levels()])
    netlist = _load(design, "levels")
    return Estimate(_area(netlist), _latches(netlist), _by_levels(netlist), [])


def full_estimate(design: Design) -> Estimate:
    with ThreadPoolExecutor() as pool:
        by_delay = pool.submit(_by_delay, design)
        fork = ["design -push-copy", *_levels(), "design -pop"]
        finish = [f"{_XILINX} -family xcup -run map_luts:", *_write("area")]
        _yosys(design, "ultrascale", [*_up_to_luts(design), *fork, *finish])
        netlist = _load(design, "area")
        by_levels = _by_levels(_load(design, "levels"))
        return Estimate(_area(netlist), _latches(netlist), by_levels, by_delay.result())


def _read(design: Design) -> str:
    # A relative path keeps any spaces in the checkout's own path out of the script.
    file_list = os.path.relpath(design.file_list.resolve(), design.folder.resolve())
    return f"read_slang -F {file_list} --top {design.top} --ignore-assertions"


def _up_to_luts(design: Design) -> list[str]:
    return [_read(design), f"{_XILINX} -family xcup -run :map_luts"]


def _levels() -> list[str]:
    return ["abc -lut 6", "opt_clean", *_write("levels")]


def _write(netlist: str) -> list[str]:
    return ["blackbox =A:whitebox", "hierarchy -purge_lib", f"write_json {netlist}.json"]


def _load(design: Design, netlist: str) -> Netlist:
    return Netlist(design.folder / f"{netlist}.json", design.top)


def _area(netlist: Netlist) -> dict[str, Counter[str]]:
    area: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, owner in netlist.owners().items():
        area[owner].update(primitives.area(cell.kind))
    return area


def _latches(netlist: Netlist) -> list[str]:
    return [netlist.name_of(cell) for cell in netlist.cells if cell.kind.startswith("LD")]


def _by_levels(netlist: Netlist) -> list[LongestPath]:
    return longest_paths(netlist, primitives.levels)


def _by_delay(design: Design) -> list[LongestPath]:
    """Yosys's own `sta` loses every path through a RAM32M, and reports only one path."""
    synthesize = [_read(design), f"{_XILINX} -family xc7 -nowidelut -nodsp", *_write("delay")]
    read_library = ["design -reset", "read_verilog -lib -specify +/xilinx/cells_sim.v", "proc =*"]
    _yosys(design, "series7", [*synthesize, *read_library, "write_json library.json"])
    library = primitives.DelayLibrary(design.folder / "library.json")
    return longest_paths(_load(design, "delay"), library.delays)


def yosys_program() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    program = Path(os.environ.get("VERVE_TOOLS") or cache / "verve", "eda/bin/yosys")
    if not program.exists():
        raise SynthesisError(f"{program} is missing\nhelp: run `scripts/install eda`")
    return program


def _yosys(design: Design, name: str, commands: list[str]) -> None:
    design.folder.mkdir(parents=True, exist_ok=True)
    script, log = design.folder / f"{name}.ys", design.folder / f"{name}.log"
    script.write_text("\n".join(commands) + "\n")
    with log.open("w") as output:
        command = [str(yosys_program()), script.name]
        done = subprocess.run(command, cwd=design.folder, stdout=output, stderr=output, check=False)
    if done.returncode != 0:
        errors = [line for line in log.read_text().splitlines() if "error:" in line.lower()]
        raise SynthesisError("\n".join(["Yosys failed", *errors, f"help: its log is {log}"]))
