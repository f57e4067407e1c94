// Holds every command from its arrival to its completion, and hands out the free entries.
module command_pool
  import verve_spec_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    // Storing a command uses up `free_entry_o`.
    input  logic        store_i,
    input  entry_t      entry_i,
    input  descriptor_t descriptor_i,
    input  body_t       body_i,
    output entry_t      free_entry_o,

    input completed_t completed_i,

    input  lookup_t     descriptor_lookup_i,
    output descriptor_t descriptor_o,
    input  lookup_t     body_lookup_i,
    output body_t       body_o
);
  block_ram #(
      .item_t(descriptor_t),
      .DEPTH (POOL_ENTRIES)
  ) descriptors (
      .clk_i,
      .clear_i(1'b0),
      .write_i(store_i),
      .write_address_i(entry_i),
      .item_i(descriptor_i),
      .read_i(descriptor_lookup_i.valid),
      .read_address_i(descriptor_lookup_i.entry),
      .item_o(descriptor_o)
  );

  block_ram #(
      .item_t(body_t),
      .DEPTH (POOL_ENTRIES)
  ) bodies (
      .clk_i,
      .clear_i(1'b0),
      .write_i(store_i),
      .write_address_i(entry_i),
      .item_i(body_i),
      .read_i(body_lookup_i.valid),
      .read_address_i(body_lookup_i.entry),
      .item_o(body_o)
  );

  // Entries that have never been used are counted out, so that no reset has to fill the list.
  // The first `CONTEXTS` of them start as the ends of the contexts' queues.
  entry_t unused_q, recycled;
  logic all_used, recycled_valid;

  assign all_used = unused_q == 0;
  assign free_entry_o = all_used ? recycled : unused_q;

  deep_fifo #(
      .item_t(entry_t),
      .DEPTH (POOL_ENTRIES)
  ) free_entries (
      .clk_i,
      .rst_i,
      .item_i (completed_i.entry),
      .push_i (completed_i.valid),
      .room_o (),
      .item_o (recycled),
      .valid_o(recycled_valid),
      .pop_i  (store_i && all_used)
  );

  always_ff @(posedge clk_i) begin
    if (rst_i) unused_q <= entry_t'(CONTEXTS);
    else if (store_i) begin
      if (!all_used) unused_q <= unused_q + 1'b1;
      pool_never_runs_out : assert (!all_used || recycled_valid);
    end
  end
endmodule
