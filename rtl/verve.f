verve_spec_pkg.sv
verve_port_pkg.sv
verve_card.sv
