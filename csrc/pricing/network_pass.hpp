// One model's loss and gradient, or its fitted values, on one month, for the CPU and the GPU alike.
//
// A block is the set of threads that takes a slice of the month's chunks through one phase. It
// works on a chunk at a time, while that is in cache, and adds its sums to the slice's record. On
// the CPU a block is one thread with SIMD vectors, and its slice is the whole month. On the GPU it
// is a CUDA block, and each phase is a kernel.
//
// A Block has size() threads in groups() groups of kLanes. A thread's Value holds kWidth stocks.
//   width(n)                     the columns that it works on, for a chunk of n stocks
//   fetch(from, to, rows)        may start to copy rows; returns where they will be after sync()
//   prefetch(from, size)         a hint that the next chunk needs these floats; two at most
//   staging(scratch, final)      which of the two should take a product that ends up in `final`
//   add(total, value)            adds a value's sum over the group to *total
//   product(w, rows, depth, x, out, width)          out = w x
//   transpose(from, to, rows, columns)              to = from'
//   add_outer(x, rows, y, columns, total, width)    total += x y'
#pragma once

#include "pricing/network_head.hpp"

namespace ib::network {

template <class Block>
IB_SHARED IB_INLINE void run_phase(const Block& block, const Job& job, const Slice& slice,
                                   int layer, Phase phase, bool is_first) {
  if (is_first) {
    float* record = slice.records + slice.index * job.shape.record_size;
    const int start = job.gradient ? 0 : job.shape.n_parameters;
    for (int i = start + block.rank(); i < job.shape.record_size; i += block.size()) record[i] = 0;
  }
  Head<Block> runner(block, job, slice, layer);
  runner.prepare(phase);
  if (phase == Phase::output) runner.find_factors();

  const Index first = slice.index * slice.chunks_each;
  const Index chunks = ceil_div(job.months[*job.month].n_stocks, kChunk);
  for (Index chunk = first; chunk < lesser(first + slice.chunks_each, chunks); ++chunk) {
    runner.take_chunk(chunk, phase);
    if (phase == Phase::forward) runner.forward();
    if (phase == Phase::moments) runner.moments();
    if (phase == Phase::output) runner.output();
    if (phase == Phase::backward) runner.backward();
  }
}

}  // namespace ib::network
