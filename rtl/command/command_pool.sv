// Holds every command and reply until it is settled, and hands out the commands' free entries.
module command_pool
  import verve_spec_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    // Storing a command uses up `free_entry_o`.
    input  logic        store_i,
    input  entry_t      entry_i,
    input  descriptor_t descriptor_i,
    input  body_t       body_i,
    output entry_t      free_entry_o,
    input  settled_t    settled_i,

    // A reply is stored in a cycle in which no command may be.
    input  logic     command_near_i,
    input  deposit_t reply_i,
    output logic     reply_stored_o,

    input  lookup_t     descriptor_lookup_i,
    output descriptor_t descriptor_o,
    input  lookup_t     body_lookup_i,
    output body_t       body_o
);
  entry_t entry;

  assign reply_stored_o = reply_i.valid && !command_near_i;
  assign entry = command_near_i ? entry_i : reply_i.entry;

  block_ram #(
      .item_t(descriptor_t),
      .DEPTH (POOL_ENTRIES)
  ) descriptors (
      .clk_i,
      .clear_i(1'b0),
      .write_i(store_i || reply_stored_o),
      .write_address_i(entry),
      .item_i(command_near_i ? descriptor_i : reply_i.descriptor),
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
      .write_i(store_i || reply_stored_o),
      .write_address_i(entry),
      .item_i(command_near_i ? body_i : reply_i.body),
      .read_i(body_lookup_i.valid),
      .read_address_i(body_lookup_i.entry),
      .item_o(body_o)
  );

  // The first `CONTEXTS` entries start as the ends of the contexts' queues.
  free_list #(
      .number_t(entry_t),
      .FIRST(CONTEXTS),
      .COUNT(COMMAND_ENTRIES - CONTEXTS)
  ) free_entries (
      .clk_i,
      .rst_i,
      .number_o(free_entry_o),
      .valid_o(),
      .take_i(store_i),
      .number_i(settled_i.entry),
      .give_i(settled_i.frees)
  );
endmodule
