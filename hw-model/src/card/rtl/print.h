// Comes before every source of the Verilated card, and sends what the RTL prints to the shim.
#pragma once

int verve_rtl_print(const char* format, ...) __attribute__((format(printf, 1, 2)));
#define VL_PRINTF verve_rtl_print
