// A command's life, apart from the wire: from a push or a ring into the pool, out to the transmitter
// in its turn, and back to the host as a completion.
module command_path
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
(
    input logic clk_i,
    input logic rst_i,

    input  access_t     access_i,
    output logic [31:0] value_o,
    input  piece_t      piece_i,
    input  line_t       piece_data_i,
    input  settings_t   settings_i,
    input  logic [2:0]  max_read_i,

    output ctx_set_t   enabled_o,
    output ctx_set_t   drained_o,
    output ctx_event_t opened_o,
    input  logic       slot_fence_i,

    output dma_beat_t   read_o,
    output logic        read_valid_o,
    input  logic        read_ready_i,
    input  dma_answer_t answer_i,
    input  line_t       answer_data_i,

    output dma_beat_t   completion_o,
    output completion_t completion_data_o,
    output logic        completion_valid_o,
    input  logic        completion_ready_i,

    output submission_t submission_o,
    input  admission_t  admission_i,
    input  lookup_t     descriptor_lookup_i,
    output descriptor_t descriptor_o,
    input  lookup_t     body_lookup_i,
    output body_t       body_o,
    input  ending_t     ending_i,

    output tally_t tally_o,
    output logic   busy_o
);
  ctx_event_t push, taken, flush, flushed;
  line_t push_line, fetched_line;
  command_header_t push_header;
  ctx_set_t serving;
  ctx_t probe;
  logic push_taken, discarded, probe_in_flight, flush_ready;

  read_t fetch;
  read_result_t fetched;
  logic fetch_valid, fetch_ready, fetched_valid, fetched_ready, next_line;

  descriptor_t descriptor;
  body_t body;
  node_t node;
  entry_t entry, free_entry;
  completed_t completed;

  logic [31:0] contexts_value, rings_value, intake_value;
  tally_t intake_tally, writer_tally;
  logic contexts_busy, rings_busy, reader_busy, scheduler_busy;

  assign push_header = push_line[8*COMMAND_HEADER_AT+:$bits(push_header)];
  assign value_o = contexts_value | rings_value | intake_value;
  assign tally_o = intake_tally | writer_tally;
  assign busy_o = contexts_busy || rings_busy || reader_busy || scheduler_busy || ending_i.valid;

  contexts contexts (
      .clk_i,
      .rst_i,
      .access_i,
      .value_o(contexts_value),
      .enabled_o,
      .drained_o,
      .opened_o,
      .completed_i({completed.valid, completed.ctx}),
      .probe_o(probe),
      .probe_in_flight_i(probe_in_flight),
      .slot_fence_i,
      .flush_o(flush),
      .flush_ready_i(flush_ready),
      .flushed_i(flushed),
      .busy_o(contexts_busy)
  );

  push_assembler pushes (
      .clk_i,
      .rst_i,
      .opened_i(opened_o),
      .piece_i,
      .piece_data_i,
      .push_o  (push),
      .line_o  (push_line)
  );

  command_rings rings (
      .clk_i,
      .rst_i,
      .access_i,
      .value_o(rings_value),
      .opened_i(opened_o),
      .serving_i(serving),
      .push_i(push),
      .push_index_i(push_header.index),
      .push_taken_o(push_taken),
      .read_o(fetch),
      .read_valid_o(fetch_valid),
      .read_ready_i(fetch_ready),
      .taken_i(taken),
      .discarded_i(discarded),
      .completed_i(completed),
      .probe_i(probe),
      .probe_in_flight_o(probe_in_flight),
      .flush_i(flush),
      .flush_ready_o(flush_ready),
      .busy_o(rings_busy)
  );

  dma_reader #(.TAG_HALF(1'b0)) reader (
      .clk_i,
      .rst_i,
      .max_read_i,
      .read_i(fetch),
      .read_valid_i(fetch_valid),
      .read_ready_o(fetch_ready),
      .request_o(read_o),
      .request_valid_o(read_valid_o),
      .request_ready_i(read_ready_i),
      .answer_i,
      .answer_data_i,
      .result_o(fetched),
      .result_valid_o(fetched_valid),
      .result_ready_i(fetched_ready),
      .next_i(next_line),
      .line_o(fetched_line),
      .busy_o(reader_busy)
  );

  command_intake intake (
      .clk_i,
      .rst_i,
      .access_i,
      .value_o(intake_value),
      .settings_i,
      .opened_i(opened_o),
      .enabled_i(enabled_o),
      .serving_o(serving),
      .push_i(push),
      .push_line_i(push_line),
      .push_taken_i(push_taken),
      .fetch_i(fetched),
      .fetch_valid_i(fetched_valid),
      .fetch_ready_o(fetched_ready),
      .next_o(next_line),
      .fetched_line_i(fetched_line),
      .flushed_o(flushed),
      .taken_o(taken),
      .descriptor_o(descriptor),
      .body_o(body),
      .node_o(node),
      .discarded_o(discarded),
      .tally_o(intake_tally)
  );

  command_pool pool (
      .clk_i,
      .rst_i,
      .store_i(taken.valid),
      .entry_i(entry),
      .descriptor_i(descriptor),
      .body_i(body),
      .free_entry_o(free_entry),
      .completed_i(completed),
      .descriptor_lookup_i,
      .descriptor_o,
      .body_lookup_i,
      .body_o
  );

  command_scheduler scheduler (
      .clk_i,
      .rst_i,
      .taken_i(taken),
      .descriptor_i(descriptor),
      .node_i(node),
      .entry_o(entry),
      .free_entry_i(free_entry),
      .submission_o,
      .admission_i,
      .busy_o(scheduler_busy)
  );

  completion_writer completions (
      .clk_i,
      .rst_i,
      .access_i,
      .opened_i(opened_o),
      .ending_i,
      .slot_fence_i,
      .write_o(completion_o),
      .write_data_o(completion_data_o),
      .write_valid_o(completion_valid_o),
      .write_ready_i(completion_ready_i),
      .completed_o(completed),
      .tally_o(writer_tally)
  );
endmodule
