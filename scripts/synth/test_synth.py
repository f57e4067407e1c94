"""Runs the script on the designs in `fixtures/`."""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import report
from flows import yosys_program

HERE = Path(__file__).parent


class Synthesis(unittest.TestCase):
    def synthesize(self, top: str, *options: str) -> subprocess.CompletedProcess[str]:
        target = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder = target / "synth" / top
        design = [f"--files={HERE}/fixtures/fixtures.f", f"--top={top}", f"--target={target}"]
        command = [sys.executable, str(HERE), *design, *options]
        return subprocess.run(command, capture_output=True, text=True, check=False)

    def figures(self) -> Any:
        return json.loads((self.folder / "synth.json").read_text())

    def delay_by_yosys(self) -> float:
        library = "read_verilog -overwrite -lib -specify +/xilinx/cells_sim.v"
        command = [str(yosys_program()), "-p", f"read_json delay.json; {library}; sta"]
        log = subprocess.check_output(command, cwd=self.folder, text=True)
        return int(re.findall(r"Latest arrival time in \S+ is (\d+)", log)[0]) / 1000

    def test_a_known_design_gets_its_known_figures(self) -> None:
        run = self.synthesize("fixture_shallow")
        self.assertEqual(run.returncode, 0, run.stderr)
        whole, modules = self.figures(), self.figures()["modules"]
        self.assertEqual((whole["flip_flops"], whole["max_levels"]), (1, 2))
        self.assertEqual(whole["max_delay_ns"], self.delay_by_yosys())
        self.assertEqual(modules["u_full"]["luts"], whole["luts"])
        self.assertEqual(modules["u_table"]["ram_bytes"], 36 * 1024 // 8)
        self.assertRegex(run.stdout, r"u_table\.words \(RAMB36E2\) -> .*u_full\.full_q")

    def test_deep_logic_is_over_both_timing_budgets(self) -> None:
        run = self.synthesize("fixture_deep")
        self.assertEqual(run.returncode, 1)
        self.assertIn("max_levels is 12", run.stderr)
        self.assertIn("max_delay_ns is", run.stderr)
        self.assertGreaterEqual(self.figures()["luts"], 12 * 5 / 2, "LUTRAM counts as LUTs")

    def test_a_latch_is_named(self) -> None:
        run = self.synthesize("fixture_latch", "--quick")
        self.assertEqual((run.returncode, run.stderr), (1, "error: latches hold bit_o\n"))

    def test_a_missing_module_is_named(self) -> None:
        run = self.synthesize("fixture_absent", "--quick")
        self.assertEqual(run.returncode, 1)
        self.assertRegex(run.stderr, "error: .*'fixture_absent'")

    def test_each_budget_holds_up_to_its_limit(self) -> None:
        at_limit = {"latches": [], **report.BUDGET}
        self.assertEqual(report.violations(at_limit), [])
        for key, limit in report.BUDGET.items():
            self.assertEqual(len(report.violations(at_limit | {key: limit + 0.01})), 1, key)
