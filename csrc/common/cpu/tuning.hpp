// Tuning constants of the IB kernels, calibrated on an AMD EPYC (Zen 3; 32 KiB L1, 512 KiB L2).
// They change the speed and the order of sums, and never depend on the number of threads.
#pragma once

#include "common/types.hpp"

namespace ib::tuning {

// A block of the packed operand, kDepth by kColumns, stays in L2 while tiles of the other pass.
constexpr Index kDepth = 256, kColumns = 128;
// Work for one task, some 5 to 10 µs: multiply-adds, and logarithms.
constexpr Index kTaskProducts = 1 << 17, kTaskLogs = 1 << 12;

}  // namespace ib::tuning
