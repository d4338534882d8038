// How much memory, and how many processors, this process may use. A container or a batch
// scheduler grants less than the machine has, through Linux's control groups (cgroups), the
// address-space limit and the affinity mask.
#pragma once

#include "common/types.hpp"

namespace ib::runtime {

// In bytes, the least of physical memory, the cgroups' limit, and the address space that is left.
Index memory_limit();
// Throws std::bad_alloc if a block of this size would pass that limit. Linux would grant the block,
// and kill the process once it was used.
void require_memory(Index bytes);
// The processors in the affinity mask, or the cgroups' quota, rounded up, if that is less.
int processor_limit();

// Either is infinite if nothing limits it.
struct CgroupLimits {
  double bytes = kInfinity, processors = kInfinity;
};

// The tightest limits of this process's cgroups and their ancestors, in version 1 or 2. `root` is
// the folder that holds proc/ and sys/.
CgroupLimits cgroup_limits(const char* root);

}  // namespace ib::runtime
