// Hands out the `COUNT` numbers from `FIRST` on, and takes them back. One that comes back can be
// taken again three cycles later at most. Numbers below `FIRST` may be given to it too.
module free_list #(
    parameter type number_t = logic [7:0],
    parameter int unsigned FIRST = 0,
    parameter int unsigned COUNT = 256
) (
    input logic clk_i,
    input logic rst_i,

    output number_t number_o,
    output logic    valid_o,
    input  logic    take_i,

    input number_t number_i,
    input logic    give_i
);
  // Numbers that have never been used are counted out, so that no reset has to fill the queue.
  number_t unused_q, recycled;
  logic all_used_q, recycled_valid;

  assign number_o = all_used_q ? recycled : unused_q;
  assign valid_o  = !all_used_q || recycled_valid;

  deep_fifo #(
      .item_t(number_t),
      .DEPTH (2 ** $bits(number_t))
  ) numbers (
      .clk_i,
      .rst_i,
      .item_i (number_i),
      .push_i (give_i),
      .room_o (),
      .item_o (recycled),
      .valid_o(recycled_valid),
      .pop_i  (take_i && all_used_q)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i) begin
      unused_q   <= number_t'(FIRST);
      all_used_q <= 1'b0;
    end else if (take_i && !all_used_q) begin
      unused_q   <= unused_q + 1'b1;
      all_used_q <= unused_q == number_t'(FIRST + COUNT - 1);
    end
  end
endmodule
