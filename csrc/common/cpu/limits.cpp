// Reads the limits of limits.hpp from the operating system.
#include "common/cpu/limits.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <new>
#include <string>
#include <thread>

namespace ib::runtime {
namespace {

// The number in that field of a file, or 0 if the file is missing or says "max".
double read_number(const std::string& path, int field = 0) {
  std::ifstream file(path);
  double number = 0;
  for (int i = 0; i <= field; ++i) file >> number;
  return file ? number : 0;
}

// Lowers `limits` to those set in one cgroup's folder. Version 1 writes -1 for no quota.
void apply_cgroup(const std::string& folder, CgroupLimits& limits) {
  const auto read = [&](const char* name, int field = 0) {
    return read_number(folder + "/" + name, field);
  };
  for (const double bytes : {read("memory.max"), read("memory.limit_in_bytes")}) {
    if (bytes > 0) limits.bytes = std::min(limits.bytes, bytes);
  }
  const double quota = std::max(read("cpu.max"), read("cpu.cfs_quota_us"));
  const double period = std::max(read("cpu.max", /*field=*/1), read("cpu.cfs_period_us"));
  if (quota > 0) limits.processors = std::min(limits.processors, quota / period);
}

const CgroupLimits kCgroups = cgroup_limits("/");
const double kPageBytes = double(sysconf(_SC_PAGESIZE));
const double kPhysicalBytes = double(sysconf(_SC_PHYS_PAGES)) * kPageBytes;

// The limits that a process can change while it runs.
struct ProcessLimits {
  double address_space = kInfinity;
  double processors = 1;
};

// They cost system calls, so a burst of tiny calls shares one reading.
const ProcessLimits& process_limits() {
  thread_local ProcessLimits limits;
  thread_local std::chrono::steady_clock::time_point stale_at;
  const auto now = std::chrono::steady_clock::now();
  if (now < stale_at) return limits;
  stale_at = now + std::chrono::milliseconds(1);

  rlimit space;
  const bool limited = getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY;
  limits.address_space = limited ? double(space.rlim_cur) : kInfinity;
#ifdef __linux__
  if (cpu_set_t allowed; sched_getaffinity(0, sizeof allowed, &allowed) == 0) {
    limits.processors = CPU_COUNT(&allowed);
    return limits;
  }
#endif
  limits.processors = std::max(std::thread::hardware_concurrency(), 1u);
  return limits;
}

}  // namespace

CgroupLimits cgroup_limits(const char* root) {
  CgroupLimits limits;
  const std::string mount = std::string(root) + "/sys/fs/cgroup/";
  std::ifstream lines(std::string(root) + "/proc/self/cgroup");
  // Each line is "id:controllers:path". Version 1 has a tree for each controller, and version 2
  // has one tree and names no controller.
  std::string id, controllers, path;
  while (getline(lines, id, ':') && getline(lines, controllers, ':') && getline(lines, path)) {
    for (const std::string tree : {"", "memory", "cpu"}) {
      if (("," + controllers + ",").find("," + tree + ",") == std::string::npos) continue;
      // Every prefix of the path counts. In a container, only the empty one may exist.
      for (std::size_t end = 0; end <= path.size(); ++end) {
        if (end < path.size() && path[end] != '/') continue;
        apply_cgroup(mount + tree + path.substr(0, end), limits);
      }
    }
  }
  return limits;
}

Index memory_limit() {
  double unmapped = process_limits().address_space;
  if (unmapped < kInfinity) unmapped -= read_number("/proc/self/statm") * kPageBytes;
  return Index(std::min({kPhysicalBytes, kCgroups.bytes, std::max(unmapped, 0.0)}));
}

void require_memory(Index bytes) {
  constexpr Index kAlwaysFits = 1 << 24;  // small jobs are spared the reading of the limits
  if (bytes > kAlwaysFits && bytes > memory_limit()) throw std::bad_alloc();
}

int processor_limit() {
  return int(std::min(process_limits().processors, std::ceil(kCgroups.processors)));
}

}  // namespace ib::runtime
