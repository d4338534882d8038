// Finds the instruction sets that this processor runs, and chooses one.
#include "common/cpu/dispatch.hpp"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace ib {

Isa best_isa() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw")) {
    return Isa::avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return Isa::avx2;
#endif
  return Isa::baseline;
}

const char* isa_name(Isa isa) {
  return isa == Isa::avx512 ? "avx512" : isa == Isa::avx2 ? "avx2" : "baseline";
}

Isa active_isa() {
  static const Isa chosen = [] {
    const char* wanted = std::getenv("INFOBOTTLE_ISA");
    if (!wanted || !*wanted) return best_isa();
    std::string names;
    for (int level = 0; level <= int(best_isa()); ++level) {
      if (std::string(wanted) == isa_name(Isa(level))) return Isa(level);
      names += std::string(level ? ", " : "") + isa_name(Isa(level));
    }
    throw std::invalid_argument("INFOBOTTLE_ISA is '" + std::string(wanted) +
                                "'; this processor runs: " + names + ".");
  }();
  return chosen;
}

}  // namespace ib
