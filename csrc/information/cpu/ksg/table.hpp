// KSG from a table of counts, and the mean that it shares with KSG from a tree.
#pragma once

#include "information/cpu/group.hpp"
#include "information/ksg.hpp"

namespace ib::mi {

class KsgMean {
 public:
  KsgMean(double psi_n, Index k) : psi_n_(psi_n), k_(k) {}

  void add(Index rows, double term, Counts counts) {
    n_ += rows;
    total_ += rows * (psi_n_ + term);
    n_saturated_ += rows * is_saturated(counts, k_);
  }
  Status finish(double& value) const {
    value = total_ / n_;
    return ksg_status(n_saturated_, n_);
  }

 private:
  double psi_n_, total_ = 0;
  Index k_, n_ = 0, n_saturated_ = 0;
};

// Estimates, and marks as done, each remaining layer where x and y both have few distinct rows.
void estimate_tables(const Group& group, std::vector<char>& done);

}  // namespace ib::mi
