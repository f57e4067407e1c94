// The lint warnings that this design expects. Verilator reads them; other tools see an empty file.

`ifdef VERILATOR
`verilator_config
// Ports are bundles, and a block seldom needs every field. A wholly unused signal still warns.
lint_off -rule UNUSEDSIGNAL -file "*" -match "Bits of *"
// An output of a library module that its user has no need for is left open, by name.
lint_off -rule PINCONNECTEMPTY -file "*"
// Fields keep the contract's names, though C++ also has a `queue`.
lint_off -rule SYMRSVDWORD -file "*"
`verilog
`endif
