// The pricing networks on the CPU: a pass, with a task for each model and month, and Adam's update.
#include "pricing/cpu/network.hpp"

#include "pricing/network_pass.hpp"
#include "pricing/network_reduce.hpp"
#include "pricing/simd/network_block.hpp"

namespace ib::IB_ISA {

void run_network(runtime::Context& context, const network::Job& all) {
  using namespace network;
  const runtime::FlushSubnormals flush;
  const Index each = thread_workspace(all);
  runtime::parallel_for(context, all.n_months * all.n_models, [&](Index task, int worker) {
    const Job job = all.for_month(task / all.n_models);
    float* records = job.workspace + worker * each;
    float* stored = records + job.shape.record_size;
    float* scratch = stored + job.max_chunks * job.shape.stored_size();
    const Index model = task % all.n_models;
    const Slice slice{model, /*index=*/0, /*count=*/1, job.max_chunks, records, stored, scratch};
    for_each_phase(job, [&](Phase phase, int layer, bool is_first) {
      run_phase(CpuBlock(), job, slice, layer, phase, is_first);
      context.check();
    });
    reduce_slices(CpuBlock(), job, slice);
  });
}

void run_adam(runtime::Context& context, const network::Adam& adam) {
  constexpr Index kTask = 1 << 14;
  const runtime::FlushSubnormals flush;
  runtime::parallel_for(context, ceil_div(adam.size, kTask), [&](Index task, int) {
    network::Adam(adam).update(task * kTask, lesser(adam.size, (task + 1) * kTask), 1);
  });
}

}  // namespace ib::IB_ISA
