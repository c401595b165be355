#include "experts/row_exchange.hpp"

#include <algorithm>

#include "experts/device_rows.hpp"

namespace collectives::detail {
namespace {

using experts::Choice;
using experts::Rounds;
using experts::RowCall;

std::span<const Choice> slice_of(std::span<const Choice> choices, Block tokens) {
  return {std::ranges::lower_bound(choices, tokens.offset, {}, &Choice::token),
          std::ranges::lower_bound(choices, tokens.offset + tokens.count, {}, &Choice::token)};
}

/// A mover takes all rows at once.
template <typename Choose>
Rounds rounds_of(const RowCall& call, Choose choose) {
  if (call.mover != nullptr) return {};
  return choose(call.routing, call.row_bytes());
}

}  // namespace

LocalDevice& ExpertRowExchange::device() {
  if (!device_) device_.emplace(comm_);
  return *device_;
}

template <typename Move>
void ExpertRowExchange::with_own_kernels(RowCall call, Move move) {
  experts::DeviceRows mover(device(), call.stream.value_or(nullptr));
  call.mover = &mover;
  move(call);
  if (!call.stream) device().synchronize(mover.stream());
}

template <typename Visit>
void ExpertRowExchange::for_each_choice(const RowCall& call, std::size_t token, Visit visit) {
  const ExpertRouting& routing = call.routing;
  for (const int rank : std::span(&routing.rank_of_choice[token * routing.top_k], routing.top_k)) {
    if (rank == ExpertRouting::kDropped) continue;
    Cursor& cursor = cursors_[rank];
    const Choice& choice = sent_.choices[rank][cursor.next_choice++];
    const bool is_first = leads(choice, sent_.choices[rank]);
    visit(choice, rank, is_first ? std::optional(cursor.next_row++) : std::nullopt);
  }
}

void ExpertRowExchange::dispatch(const RowCall& call) {
  if (call.needs_own_kernels()) {
    return with_own_kernels(call, [&](const RowCall& with_mover) { dispatch(with_mover); });
  }
  const int own = comm_.rank();
  const int size = comm_.size();
  const Rounds rounds = rounds_of(call, experts::rounds_for_dispatch);
  list_.clear();
  for (std::size_t round = 0; round < rounds.count; ++round) {
    const Block tokens = begin_round(call, rounds, round);
    for (std::size_t token = tokens.offset; token < tokens.offset + tokens.count; ++token) {
      for_each_choice(call, token, [&](const Choice&, int rank, std::optional<std::size_t> row) {
        if (!row || (rank == own && !rounds.is_direct)) return;
        list_.start(*row);
        list_.add(token);
      });
    }
    const ConstBuffer arrived = cross(call, rounds, sent_, received_);
    if (rounds.is_direct) return;

    // The rank's own come first, since packing has just read many of them.
    for (const Choice& choice : received_.choices[own]) {
      list_.start(choice.index);
      list_.add(choice.token);
    }
    for (int rank = 0; rank < size; ++rank) {
      if (rank == own) continue;
      std::size_t next = call.routing.tokens[own] + received_.starts[rank];
      for (const Choice& choice : received_.choices[rank]) {
        if (leads(choice, received_.choices[rank])) ++next;
        list_.start(choice.index);
        list_.add(next - 1);
      }
    }
    sum(call, arrived, call.out);
  }
}

void ExpertRowExchange::combine(const RowCall& call, std::span<const float> weights,
                                std::span<const float> row_weights) {
  if (call.needs_own_kernels()) {
    return with_own_kernels(
        call, [&](const RowCall& with_mover) { combine(with_mover, weights, row_weights); });
  }
  const int own = comm_.rank();
  const int size = comm_.size();
  const Rounds rounds = rounds_of(call, experts::rounds_for_combine);
  list_.clear();
  for (std::size_t round = 0; round < rounds.count; ++round) {
    const Block tokens = begin_round(call, rounds, round);
    for (int rank = 0; rank < size; ++rank) {
      if (rank == own) continue;
      std::size_t next = received_.starts[rank];
      for (const Choice& choice : received_.choices[rank]) {
        if (leads(choice, received_.choices[rank])) list_.start(next++);
        list_.add(choice.index,
                  is_alone(choice, received_.choices[rank]) ? 1 : row_weights[choice.index]);
      }
    }
    const ConstBuffer arrived = cross(call, rounds, received_, sent_);

    auto own_choice = received_.choices[own].begin();
    for (std::size_t token = tokens.offset; token < tokens.offset + tokens.count; ++token) {
      list_.start(token);
      for_each_choice(
          call, token, [&](const Choice& choice, int rank, std::optional<std::size_t> row) {
            if (rank == own) {
              list_.add((own_choice++)->index, weights[choice.index]);
            } else if (row) {
              list_.add(call.routing.rows + *row,
                        is_alone(choice, sent_.choices[rank]) ? weights[choice.index] : 1);
            }
          });
    }
    sum(call, arrived, call.out);
  }
}

Block ExpertRowExchange::begin_round(const RowCall& call, const Rounds& rounds, std::size_t index) {
  const int own = comm_.rank();
  const int size = comm_.size();
  const auto tokens_of = [&](int rank) {
    const std::size_t first = call.routing.tokens[rank] * index / rounds.count;
    return Block{first, call.routing.tokens[rank] * (index + 1) / rounds.count - first};
  };
  const auto fill = [&](Side& side, const auto& choices_with) {
    side.choices.resize(size);
    side.starts.resize(size);
    side.counts.resize(size);
    std::size_t start = 0;
    for (int rank = 0; rank < size; ++rank) {
      const std::span<const Choice> slice = side.choices[rank] = choices_with(rank);
      std::size_t rows = rounds.padded_rows;
      if (rows == 0 && (rank != own || rounds.is_direct)) {
        rows = std::ranges::count_if(slice, [&](const Choice& one) { return leads(one, slice); });
      }
      side.starts[rank] = std::exchange(start, start + rows);
      side.counts[rank] = rows * call.width;
    }
    side.elements = start * call.width;
  };
  const Block tokens = tokens_of(own);
  fill(sent_, [&](int rank) { return slice_of(call.routing.sent[rank], tokens); });
  fill(received_, [&](int rank) { return slice_of(call.routing.received[rank], tokens_of(rank)); });
  cursors_.clear();
  for (const std::size_t start : sent_.starts) cursors_.push_back({start});
  return tokens;
}

Buffer ExpertRowExchange::scratch(const RowCall& call, int area, std::size_t count) {
  const std::size_t bytes = count * size_of(call.out.type());
  const auto at = [&](void* data) { return Buffer(data, count, call.out.type(), call.memory); };
  if (count == 0) return at(nullptr);
  if (call.mover != nullptr) return at(call.mover->scratch(area, bytes));
  return at(staging_.get(area, bytes).data());
}

ConstBuffer ExpertRowExchange::cross(const RowCall& call, const Rounds& rounds, const Side& leaving,
                                     const Side& arriving) {
  const Buffer packed = scratch(call, 0, leaving.elements);
  const Buffer arrived =
      rounds.is_direct ? Buffer(call.out.data(), arriving.elements, call.out.type(), call.memory)
                       : scratch(call, 1, arriving.elements);
  sum(call, {nullptr, 0, call.out.type(), call.memory}, packed);
  if (rounds.padded_rows != 0) {
    comm_.all_to_all(packed, arrived);
    return arrived;
  }
  CallOptions options;
  if (call.memory == MemoryKind::device) options.stream = call.mover->stream();
  comm_.all_to_all_v(packed, leaving.counts, arrived, arriving.counts, options);
  return arrived;
}

void ExpertRowExchange::sum(const RowCall& call, ConstBuffer arrived, Buffer out) {
  if (list_.rows.empty()) return;
  const RowSums sums{call.in, arrived, out, call.width, list_.rows, list_.terms};
  call.mover != nullptr ? call.mover->sum(sums) : experts::sum_on_host(sums);
  list_.clear();
}

}  // namespace collectives::detail
