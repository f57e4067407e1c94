// Puts each context's pushed command together from its pieces. In the cycle after the last piece, the
// command is in `line_o`.
module push_assembler
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input ctx_event_t opened_i,
    input piece_t     piece_i,
    input line_t      piece_data_i,

    output ctx_event_t push_o,
    output line_t      line_o
);
  localparam int unsigned WORDS = LINE_BYTES / 4;
  typedef logic [WORDS-1:0] words_t;

  words_t gathered_q[CONTEXTS];
  words_t earlier, gathered;
  logic whole;

  assign earlier = gathered_q[piece_i.ctx];
  assign gathered = (earlier & piece_i.words) != 0 ? piece_i.words : earlier | piece_i.words;
  assign whole = &piece_i.words || (earlier ^ piece_i.words) == '1;

  always_ff @(posedge clk_i) begin
    // The BAR is at rest while a context opens.
    if (opened_i.valid || piece_i.valid)
      gathered_q[opened_i.valid ? opened_i.ctx : piece_i.ctx]
          <= opened_i.valid || piece_i.discard || whole ? '0 : gathered;
    push_o <= '{valid: piece_i.valid && !piece_i.discard && whole && !rst_i, ctx: piece_i.ctx};
  end

  for (genvar word = 0; word < WORDS; word++) begin : g_word
    lut_ram #(
        .item_t(logic [31:0]),
        .DEPTH (CONTEXTS)
    ) words (
        .clk_i,
        .clear_i(1'b0),
        .write_i(piece_i.valid && !piece_i.discard && piece_i.words[word]),
        .write_address_i(piece_i.ctx),
        .item_i(piece_data_i[32*word+:32]),
        .read_address_i(push_o.ctx),
        .item_o(line_o[32*word+:32])
    );
  end
endmodule
