// How a network's job gets from _native, which makes it, to _cuda, which is built separately. It
// travels in a capsule whose name describes its layout, so a module of another build refuses it.
#pragma once

#include <string>
#include <typeinfo>

#include "bind/common.hpp"
#include "pricing/network_layout.hpp"

namespace ib::bind {

// Raise this whenever a job's fields, or the memory that they point to, change their meaning.
constexpr int kJobVersion = 3;

template <class Job>
const char* layout_name() {
  static const std::string name = std::string(typeid(Job).name()) + " version " +
                                  std::to_string(kJobVersion) + " of size " +
                                  std::to_string(sizeof(Job));
  return name.c_str();
}

inline void check_workspace(const network::Job& job, Index needed) {
  if (job.workspace_size < needed) throw py::value_error("The job's workspace is too small.");
}

}  // namespace ib::bind
