// Agglomerative IB (Slonim and Tishby 1999): from a cluster for each row, always merge the two that
// lose the least relevance (solver/merge_cost.hpp).
//
// The cost of every pair is stored, and a merge recomputes those of the new cluster. Each column
// lists the clusters that have mass in it, so a pair takes time only for the columns that it
// shares. A merge can bring a cluster nearer to a third, which rules out the nearest-neighbour
// chain. Instead each cluster keeps a lower bound on its least cost, made exact when it is the
// lowest.
#include "solver/cpu/clustering.hpp"
#include "solver/simd/packed_table.hpp"

namespace ib::IB_ISA {
namespace {

// A cluster lives in the slot of its last row.
class Agglomeration {
 public:
  Agglomeration(runtime::Context& context, const PackedTable<double>& table)
      : context_(context),
        rows_(table.conditional_rows()),
        n_x_(table.n_x),
        n_y_(table.n_y),
        wide_x_(table.wide_x),
        clusters_(n_x_),
        weight_(wide_x_),
        slot_of_row_(n_x_),
        costs_(n_x_ * (n_x_ - 1) / 2 + 1),
        column_start_(n_y_ + 2),
        column_end_(n_y_),
        member_(rows_.start[n_x_]),
        mass_(rows_.start[n_x_]),
        shared_(greater(Index(context.threads()), +kMaxParts) * wide_x_),
        support_(n_y_),
        listed_at_(n_y_) {
    for (Index x = 0; x < wide_x_; ++x) weight_[x] = table.px[x];
    for (Index x = 0; x < n_x_; ++x) {
      clusters_[x] = {/*name=*/x, /*size=*/1};
      slot_of_row_[x] = x;
    }
    count_sort(rows_.start.data(), rows_.position.data(), n_x_, column_start_.data(), n_y_,
               [&](Index x, Index from, Index to) {
                 member_[to] = x;
                 mass_[to] = table.px[x] * rows_.value[from];
               });
    for (Index y = 0; y < n_y_; ++y) {
      column_end_[y] = column_start_[y + 1];
      listed_at_[y] = -1;
    }
  }

  void run(Merge* merges) {
    runtime::parallel_for(context_, n_x_, [&](Index x, int worker) {
      cost_later_rows(x, &shared_[worker * wide_x_]);
    });
    double height = 0;
    for (Index step = 0; step < n_x_ - 1; ++step) {
      context_.check();
      const Index a = cheapest_cluster(), b = clusters_[a].nearest;
      Cluster &gone = clusters_[a], &kept = clusters_[b];
      height += cost(a, b);
      merges[step] = {double(lesser(gone.name, kept.name)), double(greater(gone.name, kept.name)),
                      height, double(gone.size + kept.size)};
      kept.name = n_x_ + step;
      kept.size += gone.size;
      gone.size = 0;
      gone.bound = kInfinity;
      weight_[b] += weight_[a];
      merge_columns(a, b, list_support(a, b, step));
    }
  }

 private:
  static constexpr Index kMaxParts = 16, kTermsPerPart = 4 * tuning::kTaskLogs;

  struct Cluster {
    Index name, size;  // as in the linkage matrix; the size of an empty slot is zero
    // No later slot costs less than `bound`. If `nearest` costs just that, it is the cheapest.
    Index nearest = 0;
    double bound = kInfinity;
  };

  // For slots a < b.
  double& cost(Index a, Index b) const { return costs_[a * (2 * n_x_ - a - 3) / 2 + b - 1]; }

  // Adds to shared[z] the mixing entropy of `mass` with each of a column's entries.
  void add_shared(double mass, Range entries, double* shared) const {
    for (Index at = entries.begin; at < entries.end; at += kLanes<double>) {
      Vector<double> masses{};
      const Index count = lesser(entries.end - at, Index(kLanes<double>));
      if (count == kLanes<double>) {
        masses = load(&mass_[at]);
      } else {
        for (Index lane = 0; lane < count; ++lane) masses[lane] = mass_[at + lane];
      }
      const Vector<double> terms = mixing_entropy(masses, splat(mass));
      for (Index lane = 0; lane < count; ++lane) shared[member_[at + lane]] += terms[lane];
    }
  }

  // Turns those sums into the costs of merging with slot z, from slot `first` on.
  void finish_costs(Index z, Index first, double* shared) const {
    for (Index at = first / kLanes<double> * kLanes<double>; at < n_x_; at += kLanes<double>) {
      const Vector<double> costs =
          merge_cost(load(&weight_[at]), splat(weight_[z]), load(shared + at), /*gamma=*/0);
      store(shared + at, at_least(costs, 0.0));
    }
  }

  // The first entry of column y in a slot from z on. The entries stay in the order of their slots.
  Index find_entry(Index y, Index z) const {
    Index low = column_start_[y], high = column_end_[y];
    while (low < high) {
      const Index middle = (low + high) / 2;
      if (member_[middle] < z) {
        low = middle + 1;
      } else {
        high = middle;
      }
    }
    return low;
  }

  void cost_later_rows(Index x, double* shared) {
    for (Index z = 0; z < wide_x_; ++z) shared[z] = 0;
    for (Index at = rows_.start[x]; at < rows_.start[x + 1]; ++at) {
      const Index y = rows_.position[at], own = find_entry(y, x);
      add_shared(mass_[own], {own + 1, column_end_[y]}, shared);
    }
    finish_costs(x, x, shared);
    for (Index z = x + 1; z < n_x_; ++z) cost(x, z) = shared[z];
    find_nearest(x);
  }

  void find_nearest(Index a) {
    Cluster& cluster = clusters_[a];
    cluster.bound = kInfinity;
    for (Index b = a + 1; b < n_x_; ++b) {
      if (clusters_[b].size == 0 || cost(a, b) >= cluster.bound) continue;
      cluster.bound = cost(a, b);
      cluster.nearest = b;
    }
  }

  // The earlier slot of the cheapest pair.
  Index cheapest_cluster() {
    for (;;) {
      Index a = 0;
      for (Index z = 1; z < n_x_; ++z) a = clusters_[z].bound < clusters_[a].bound ? z : a;
      const Index b = clusters_[a].nearest;
      if (clusters_[b].size > 0 && cost(a, b) == clusters_[a].bound) return a;
      find_nearest(a);
    }
  }

  // Moves the rows of slot a to b, and lists in support_ the columns of both. Returns how many.
  Index list_support(Index a, Index b, Index step) {
    Index count = 0;
    for (Index x = 0; x <= b; ++x) {
      if (slot_of_row_[x] != a && slot_of_row_[x] != b) continue;
      slot_of_row_[x] = b;
      for (Index at = rows_.start[x]; at < rows_.start[x + 1] && count < n_y_; ++at) {
        const Index y = rows_.position[at];
        if (listed_at_[y] != step) support_[count++] = y;
        listed_at_[y] = step;
      }
    }
    return count;
  }

  // Gives slot b the entry of slot a in column y. Returns b's mass there.
  double merge_entries(Index y, Index a, Index b) {
    const Index from = find_entry(y, a), to = find_entry(y, b);
    if (member_[from] != a) return mass_[to];
    const bool has_both = to < column_end_[y] && member_[to] == b;
    const double mass = mass_[from] + (has_both ? mass_[to] : 0);
    const Index end = has_both ? column_end_[y]-- : to;
    for (Index at = from; at + 1 < end; ++at) member_[at] = member_[at + 1];
    for (Index at = from; at + 1 < end; ++at) mass_[at] = mass_[at + 1];
    member_[to - 1] = b;
    return mass_[to - 1] = mass;
  }

  // Merges slot a into b in the listed columns, and recomputes b's costs.
  void merge_columns(Index a, Index b, Index n_columns) {
    Index terms = 0;
    for (Index i = 0; i < n_columns; ++i)
      terms += column_end_[support_[i]] - column_start_[support_[i]];
    const Index parts = task_count(terms / kTermsPerPart, lesser(n_columns, +kMaxParts));
    runtime::parallel_for(context_, parts, [&](Index part, int) {
      double* const shared = &shared_[part * wide_x_];
      for (Index z = 0; z < wide_x_; ++z) shared[z] = 0;
      for (Index i = part; i < n_columns; i += parts) {
        const Index y = support_[i];
        const double mass = merge_entries(y, a, b);
        add_shared(mass, {column_start_[y], column_end_[y]}, shared);
      }
    });
    double* const costs = shared_.data();
    for (Index part = 1; part < parts; ++part) {
      for (Index z = 0; z < n_x_; ++z) costs[z] += shared_[part * wide_x_ + z];
    }
    finish_costs(b, 0, costs);
    for (Index z = 0; z < b; ++z) {
      Cluster& other = clusters_[z];
      if (other.size == 0) continue;
      cost(z, b) = costs[z];
      if (costs[z] > other.bound) continue;
      other.bound = costs[z];
      other.nearest = b;
    }
    for (Index z = b + 1; z < n_x_; ++z) cost(b, z) = costs[z];
    find_nearest(b);
  }

  runtime::Context& context_;
  const Compressed<double>& rows_;
  Index n_x_, n_y_, wide_x_;
  runtime::Buffer<Cluster> clusters_;
  runtime::Buffer<double> weight_;
  runtime::Buffer<Index> slot_of_row_;
  runtime::Buffer<double> costs_;
  // The columns: each entry's slot and mass.
  runtime::Buffer<Index> column_start_, column_end_, member_;
  runtime::Buffer<double> mass_;
  runtime::Buffer<double> shared_;  // a row of sums for each task
  // The columns of the last merge, and the last step at which each column was among them.
  runtime::Buffer<Index> support_, listed_at_;
};

}  // namespace

template <class T>
void agglomerate(runtime::Context& context, const Tables<T>& table, Merge* merges) {
  PackedTable<double> packed;
  packed.load(context, table, 0);
  const runtime::FlushSubnormals flush;
  Agglomeration(context, packed).run(merges);
}

template void agglomerate(runtime::Context&, const Tables<float>&, Merge*);
template void agglomerate(runtime::Context&, const Tables<double>&, Merge*);

}  // namespace ib::IB_ISA
