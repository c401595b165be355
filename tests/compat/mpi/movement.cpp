// The calls that only move data. Each rank lays out each of its buffers in its own way.
#include <array>

#include "array.hpp"

namespace collectives::testing {
namespace {

enum class Pattern { broadcast, gather, scatter, all_gather, all_to_all };

/// How many elements each rank has for each other.
using Matrix = std::vector<std::vector<int>>;

Matrix lengths_for(const Trial& trial, Pattern pattern, int root, bool is_v, bool in_place) {
  Matrix lengths(trial.size, std::vector<int>(trial.size));
  const bool are_equal = !is_v || trial.shared.one_in(3);
  const int common = 2 * trial.some_count();
  for (int from = 0; from < trial.size; ++from) {
    for (int to = 0; to < trial.size; ++to) {
      int& length = lengths[from][to];
      length = are_equal ? common : 2 * trial.some_count();
      if (pattern == Pattern::all_gather) length = lengths[from][0];
      if (pattern == Pattern::all_to_all && in_place && to < from) length = lengths[to][from];
      if (pattern == Pattern::gather && to != root) length = 0;
      if ((pattern == Pattern::scatter || pattern == Pattern::broadcast) && from != root)
        length = 0;
    }
  }
  return lengths;
}

/// A rank's send or receive buffer, with a block for each peer.
class Side {
 public:
  /// With `has_places`, the blocks may lie backwards and apart.
  Side(const Trial& trial, MPI_Datatype element, std::vector<int> lengths, bool has_places)
      : lengths_(std::move(lengths)),
        starts_(place(lengths_, has_places && trial.own.one_in(2))),
        array(static_cast<Array::Layout>(trial.own.below(Array::kLayouts)), element,
              starts_.back()) {}

  [[nodiscard]] int count(int peer) const { return array.count(lengths_[peer]); }
  [[nodiscard]] PerRank counts() const { return in_type(lengths_); }
  [[nodiscard]] PerRank starts() const { return in_type(starts_); }

  /// Calls Array::set or Array::expect for the block of `peer`, with the data of that pair.
  void fill(void (Array::*store)(int, const void*), int peer, int from, int to) {
    for (int index = 0; index < lengths_[peer]; ++index) {
      const std::uint64_t bits = bits_of(from, to, index);
      (array.*store)(starts_[peer] + index, &bits);
    }
  }

 private:
  /// The last entry is the length of the whole.
  static std::vector<int> place(const std::vector<int>& lengths, bool scatters) {
    std::vector<int> starts(lengths.size() + 1);
    for (std::size_t step = 0; step < lengths.size(); ++step) {
      const std::size_t peer = scatters ? lengths.size() - 1 - step : step;
      starts[peer] = starts.back();
      starts.back() += lengths[peer] + (scatters ? 2 : 0);
    }
    return starts;
  }

  [[nodiscard]] PerRank in_type(std::vector<int> elements) const {
    for (int& number : elements) number = array.count(number);
    return {elements};
  }

  std::vector<int> lengths_;
  std::vector<int> starts_;

 public:
  Array array;
};

struct Movement {
  Pattern pattern;
  int root;
  bool is_v;
  bool in_place;  ///< On this rank.
};

void make_call(const Trial& trial, const Movement& movement, Side& sent, Side& received) {
  const auto [pattern, root, is_v, in_place] = movement;
  const bool is_scatter = pattern == Pattern::scatter;
  // What MPI ignores is left null.
  const bool sends = is_scatter ? trial.rank == root : !in_place;
  const bool receives = is_scatter ? !in_place : pattern != Pattern::gather || trial.rank == root;
  void* const absent = in_place ? MPI_IN_PLACE : nullptr;
  void* const in = sends ? sent.array.base() : absent;
  void* const out = receives ? received.array.base() : absent;
  MPI_Datatype in_type = sends ? sent.array.type() : MPI_DATATYPE_NULL;
  MPI_Datatype out_type = receives ? received.array.type() : MPI_DATATYPE_NULL;
  const int in_count = sent.count(pattern == Pattern::all_gather ? 0 : root);
  const int out_count = received.count(root);

  switch (pattern) {
    case Pattern::broadcast:
      return call(trial, "MPI_Bcast", MPI_Bcast, out, out_count, out_type, root);
    case Pattern::gather:
      return is_v ? call(trial, "MPI_Gatherv", MPI_Gatherv, in, in_count, in_type, out,
                         received.counts(), received.starts(), out_type, root)
                  : call(trial, "MPI_Gather", MPI_Gather, in, in_count, in_type, out, out_count,
                         out_type, root);
    case Pattern::scatter:
      return is_v ? call(trial, "MPI_Scatterv", MPI_Scatterv, in, sent.counts(), sent.starts(),
                         in_type, out, out_count, out_type, root)
                  : call(trial, "MPI_Scatter", MPI_Scatter, in, in_count, in_type, out, out_count,
                         out_type, root);
    case Pattern::all_gather:
      return is_v ? call(trial, "MPI_Allgatherv", MPI_Allgatherv, in, in_count, in_type, out,
                         received.counts(), received.starts(), out_type)
                  : call(trial, "MPI_Allgather", MPI_Allgather, in, in_count, in_type, out,
                         out_count, out_type);
    case Pattern::all_to_all:
      return is_v ? call(trial, "MPI_Alltoallv", MPI_Alltoallv, in, sent.counts(), sent.starts(),
                         in_type, out, received.counts(), received.starts(), out_type)
                  : call(trial, "MPI_Alltoall", MPI_Alltoall, in, in_count, in_type, out, out_count,
                         out_type);
  }
}

}  // namespace

void try_movement(const Trial& trial) {
  const int rank = trial.rank;
  const auto pattern = static_cast<Pattern>(trial.shared.below(5));
  const int root = trial.shared.below(trial.size);
  const bool is_broadcast = pattern == Pattern::broadcast;
  const bool is_v = trial.shared.one_in(2) && !is_broadcast;
  const bool is_in_place = trial.shared.one_in(3) || is_broadcast;
  const bool in_place = is_in_place && (pattern >= Pattern::all_gather || rank == root);
  const std::array elements{MPI_CHAR, MPI_SHORT, MPI_INT, MPI_DOUBLE, MPI_2INT};
  MPI_Datatype element = elements[trial.shared.below(elements.size())];

  const Matrix lengths = lengths_for(trial, pattern, root, is_v, is_in_place);
  const bool is_personal = !is_broadcast && pattern != Pattern::all_gather;
  std::vector<int> to_this_rank(trial.size);
  for (int from = 0; from < trial.size; ++from) to_this_rank[from] = lengths[from][rank];
  const bool sends_blocks = pattern == Pattern::scatter || pattern == Pattern::all_to_all;
  const bool receives_blocks = !is_broadcast && pattern != Pattern::scatter;
  Side sent(trial, element, lengths[rank], is_v && sends_blocks);
  Side received(trial, element, to_this_rank, is_v && receives_blocks);

  for (int peer = 0; peer < trial.size; ++peer) {
    sent.fill(&Array::set, peer, rank, is_personal ? peer : 0);
    if (in_place && pattern == Pattern::scatter) continue;
    if (in_place && (peer == rank || pattern == Pattern::all_to_all)) {
      received.fill(&Array::set, peer, rank, is_personal ? peer : 0);
    }
    received.fill(&Array::expect, peer, peer, is_personal ? rank : 0);
  }
  make_call(trial, {pattern, root, is_v, in_place && !is_broadcast}, sent, received);
  sent.array.check("send");
  received.array.check("receive");
}

}  // namespace collectives::testing
