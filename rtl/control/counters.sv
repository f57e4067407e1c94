// The card's counters.
module counters
  import verve_spec_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  access_t     access_i,
    output logic [31:0] value_o,

    input tally_t  tally_i,
    input length_t bytes_delivered_i,  // What the counters of bytes add instead of one.
    input length_t bytes_placed_i
);
  typedef logic [47:0] count_t;

  count_t counts[COUNTERS];
  count_t addressed;

  for (genvar n = 0; n < COUNTERS; n++) begin : g_counter
    count_t count_q;
    length_t step;

    assign counts[n] = count_q;
    assign step = n == COUNTER_BYTES_DELIVERED ? bytes_delivered_i : n == COUNTER_BYTES_PLACED ? bytes_placed_i : 1;

    always_ff @(posedge clk_i) begin
      if (rst_i) count_q <= '0;
      else if (tally_i[n]) count_q <= count_q + count_t'(step);
    end
  end

  assign addressed = access_i.index < 10'(COUNTERS) ? counts[access_i.index[$clog2(COUNTERS)-1:0]] : '0;

  always_ff @(posedge clk_i) begin
    if (access_i.valid) begin
      case (access_i.name)
        COUNTER_LOW: value_o <= addressed[31:0];
        COUNTER_HIGH: value_o <= 32'(addressed[47:32]);
        default: value_o <= '0;
      endcase
    end
  end
endmodule
