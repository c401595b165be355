#include "experts/rows_in_check.hpp"

#include <collectives/transport.hpp>

#include <algorithm>

namespace collectives::experts {
namespace {

/// Turns a token's choices into the terms of its sum. Tokens must come in order.
class TokenTerms {
 public:
  TokenTerms(const CallCheck& check, const RowCall& call, std::span<const float> weights)
      : call_(call),
        weights_(weights),
        own_(check.comm().rank()),
        next_own_(call.routing.received[own_].begin()),
        next_rows_(check.comm().size()) {
    for (int rank = 0; rank < std::ssize(next_rows_); ++rank) {
      next_rows_[rank] = check.rows_from(rank);
    }
    terms_.reserve(call.routing.top_k);
  }

  std::span<NestedTerm> of(std::size_t token) {
    const std::size_t top_k = call_.routing.top_k;
    const auto ranks = std::span(call_.routing.rank_of_choice).subspan(token * top_k, top_k);
    const auto weights = weights_.subspan(token * top_k, top_k);
    terms_.clear();
    for (std::size_t at = 0; at < top_k; ++at) {
      const int rank = ranks[at];
      if (rank == own_) {
        terms_.push_back({call_.row_in((next_own_++)->index), weights[at], NestedTerm::outer});
      } else if (rank != detail::ExpertRouting::kDropped &&
                 std::ranges::count(ranks.first(at), rank) == 0) {
        const std::size_t first = terms_.size();
        for (std::size_t same = at; same < top_k; ++same) {
          if (ranks[same] != rank) continue;
          terms_.push_back({next_rows_[rank], weights[same], NestedTerm::inner});
          next_rows_[rank] += call_.row_bytes();
        }
        terms_.back().place =
            terms_.size() == first + 1 ? NestedTerm::outer : NestedTerm::last_inner;
      }
    }
    return terms_;
  }

 private:
  const RowCall& call_;
  std::span<const float> weights_;
  int own_;
  std::span<const Choice>::iterator next_own_;
  std::vector<const std::byte*> next_rows_;  // By rank.
  std::vector<NestedTerm> terms_;
};

}  // namespace

void dispatch_in_check(CallCheck& check, const CallArguments& own, const RowCall& call) {
  const std::size_t bytes = call.row_bytes();
  check.run_with_rows(own, [&](int rank, std::byte* to) {
    const std::span<const Choice> choices = call.routing.sent[rank];
    for (const Choice& choice : choices) {
      if (!leads(choice, choices)) continue;
      copy_bytes(std::exchange(to, to + bytes), call.row_in(choice.token), bytes);
    }
  });

  for (int rank = 0; rank < call.routing.received.ranks(); ++rank) {
    const bool is_own = rank == check.comm().rank();
    const std::span<const Choice> choices = call.routing.received[rank];
    std::size_t rows = 0;
    for (const Choice& choice : choices) {
      if (leads(choice, choices)) ++rows;
      copy_bytes(call.row_out(choice.index),
                 is_own ? call.row_in(choice.token) : check.rows_from(rank) + (rows - 1) * bytes,
                 bytes);
    }
  }
}

void combine_in_check(CallCheck& check, const CallArguments& own, const RowCall& call,
                      std::span<const float> weights) {
  const std::size_t bytes = call.row_bytes();
  check.run_with_rows(own, [&](int rank, std::byte* to) {
    for (const Choice& choice : call.routing.received[rank]) {
      copy_bytes(std::exchange(to, to + bytes), call.row_in(choice.index), bytes);
    }
  });

  TokenTerms terms(check, call, weights);
  for (std::size_t token = 0; token < call.routing.tokens[check.comm().rank()]; ++token) {
    sum_nested(terms.of(token), call.out.type(), {call.row_out(token), bytes});
  }
}

}  // namespace collectives::experts
