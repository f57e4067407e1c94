// The arithmetic of frames: byte order, lengths, the IP checksum and the CRC.
package verve_wire_pkg;
  import verve_spec_pkg::*;
  import verve_port_pkg::*;
  import verve_pkg::*;
  import verve_traffic_pkg::*;

  // Between a number and its bytes on the wire, in either direction.
  function automatic logic [15:0] big_endian(logic [15:0] value);
    return {value[7:0], value[15:8]};
  endfunction

  function automatic length_t padded(length_t payload);
    return (payload + length_t'(3)) & ~length_t'(3);
  endfunction

  function automatic length_t frame_length(packet_kind_e kind, length_t payload);
    if (!has_body(kind)) return length_t'(MIN_FRAME_BYTES);
    return (payload + length_t'(3 + PAYLOAD_AT + CRC_BYTES)) & ~length_t'(3);
  endfunction

  // ---- The IP checksum ----

  // One's complement addition, with both outcomes of the carry worked out side by side.
  function automatic logic [15:0] checksum_add(logic [15:0] a, logic [15:0] b);
    logic [16:0] sum = 17'(a) + 17'(b);
    logic [16:0] carried = {a, 1'b1} + {b, 1'b1};
    return sum[16] ? carried[16:1] : sum[15:0];
  endfunction

  function automatic logic [15:0] address_sum(logic [31:0] ip);
    return checksum_add(big_endian(ip[15:0]), big_endian(ip[31:16]));
  endfunction

  // ---- The CRC ----

  typedef logic [31:0] crc_t;

  localparam crc_t CRC_START = '1;

  // The bits of a line whose parity is bit `position` of the CRC after it.
  function automatic line_t crc_taps(int unsigned position);
    line_t taps = '0;
    crc_t  effect = CRC_POLYNOMIAL;
    for (int n = $bits(line_t) - 1; n >= 0; n--) begin
      taps[n] = effect[position];
      effect  = (effect >> 1) ^ (effect[0] ? CRC_POLYNOMIAL : '0);
    end
    return taps;
  endfunction

  function automatic logic [$bits(crc_t)-1:0][$bits(line_t)-1:0] crc_matrix();
    logic [$bits(crc_t)-1:0][$bits(line_t)-1:0] matrix;
    for (int unsigned position = 0; position < $bits(crc_t); position++) matrix[position] = crc_taps(position);
    return matrix;
  endfunction

  function automatic line_t crc_covered();
    line_t covered = '0;
    for (int n = 0; n < LINE_BYTES; n++) covered[8*n+:8] = {8{!CRC_IGNORES[n]}};
    return covered;
  endfunction

  localparam logic [$bits(crc_t)-1:0][$bits(line_t)-1:0] CRC_MATRIX = crc_matrix();
  localparam line_t CRC_COVERED = crc_covered();

  // The CRC after one more beat, in which the CRC's own place and all that follows are zero.
  function automatic crc_t crc_after(crc_t crc, line_t line, logic first);
    line_t mixed = first ? (line & CRC_COVERED) ^ line_t'(CRC_START) : line ^ line_t'(crc);
    crc_t  result;
    for (int position = 0; position < $bits(crc_t); position++) result[position] = ^(mixed & CRC_MATRIX[position]);
    return result;
  endfunction

endpackage
