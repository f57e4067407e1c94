// The whole card, between a PCIe block and an Ethernet MAC that run on its clock.
//
// A beat moves at a rising edge at which its valid and, if it has one, its ready are high. Valid never
// waits for ready, and what is offered stays until it is taken. No output depends on an input within
// the cycle, except that `pcie_config_i.bus_master` gates `dma_request_valid_o`.
module verve_card
  import verve_port_pkg::*;
(
    input logic clk_i,

    // Both resets are synchronous, and one cycle of either is enough. Whatever they cut short on an
    // output is the adapter's to discard. After `rst_i` no DMA read may be answered. After
    // `function_reset_i` they all must be: the card drops the answers, and is ready once it has them.
    input logic rst_i,
    input logic function_reset_i,

    input pcie_config_t pcie_config_i,

    input  bar_request_t bar_request_i,
    input  line_t        bar_request_data_i,
    input  logic         bar_request_valid_i,
    output logic         bar_request_ready_o,

    output bar_completion_t bar_completion_o,
    output logic            bar_completion_valid_o,
    input  logic            bar_completion_ready_i,

    output dma_request_t dma_request_o,
    output line_t        dma_request_data_o,
    output logic         dma_request_valid_o,
    input  logic         dma_request_ready_i,

    // The card has room for whatever it has asked for.
    input dma_completion_t dma_completion_i,
    input line_t           dma_completion_data_i,
    input logic            dma_completion_valid_i,

    // Valid stays high from a frame's first beat to its last.
    output frame_beat_t eth_tx_o,
    output line_t       eth_tx_data_o,
    output logic        eth_tx_valid_o,
    input  logic        eth_tx_ready_i,

    // Beats may come in every cycle, or with gaps.
    input frame_beat_t eth_rx_i,
    input line_t       eth_rx_data_i,
    input logic        eth_rx_valid_i,

    // On a board `now_i` rises by one in each cycle, and the three outputs stay unconnected.
    //
    // While `idle_o` is high no output is valid, and clocking the card changes nothing that matters
    // until an input is valid, a reset is raised, `pcie_config_i` changes or, if `alarm_set_o` is
    // high, `now_i` reaches `alarm_o`. A simulator may leave out those cycles and let `now_i` jump.
    input  cycles_t now_i,
    output logic    idle_o,
    output logic    alarm_set_o,
    output cycles_t alarm_o
);
endmodule
