#include "experts/call_check.hpp"

#include <array>
#include <cassert>
#include <cstring>

#include "training/common/argument_check.hpp"
#include "training/common/fingerprint.hpp"

namespace collectives::experts {
namespace {

using Head = training::RankArguments<CallArguments>;
static_assert(std::has_unique_object_representations_v<Head>, "Padding would travel too.");

/// Blocks, and the heads in them, are whole cache lines long.
constexpr std::size_t kLine = 64;
constexpr std::size_t kHeadBytes = kLine;
static_assert(sizeof(Head) + sizeof(std::uint64_t) <= kHeadBytes);

/// It follows the head, and stands for what the sender remembers of earlier calls.
std::uint64_t history_in(const std::byte* block) {
  std::uint64_t history = 0;
  std::memcpy(&history, block + sizeof(Head), sizeof history);
  return history;
}

std::uint64_t history_of(const std::optional<CallArguments>& dispatch,
                         const std::optional<CallArguments>& combine) {
  training::Fingerprint history;
  for (const CallArguments& last :
       {dispatch.value_or(CallArguments()), combine.value_or(CallArguments())})
    history.add(last.type, last.width, last.memory, last.has_mover);
  return history.value();
}

std::size_t note_words(int ranks) {
  return CallCheck::kSummaryWords + CallCheck::most_choices(ranks);
}

/// A block holds a note if the rows do not come.
std::size_t block_bytes(int ranks, std::size_t bytes_of_rows) {
  const std::size_t body = std::max(note_words(ranks) * sizeof(std::uint32_t), bytes_of_rows);
  return kHeadBytes + (body + kLine - 1) / kLine * kLine;
}

bool is_valid_and_has(const std::byte* block, const CallArguments& arguments) {
  Head head{};
  std::memcpy(static_cast<void*>(&head), block, sizeof head);
  return head.error_bytes == 0 && head.passed == arguments;
}

std::string describe(const CallArguments& call) {
  constexpr std::array kNames{"route", "dispatch", "combine", "to_rows", "to_choices"};
  std::string text = kNames.at(static_cast<std::size_t>(call.name));
  if (call.width == 0) return text;
  text += " with rows of " + std::to_string(call.width) + " x " + std::string(to_string(call.type));
  if (call.memory == MemoryKind::device) return text + " on a device";
  return call.has_mover != 0 ? text + " and a mover" : text;
}

std::string describe_difference(const CallArguments& odd, const CallArguments& usual,
                                const std::string& usual_rank) {
  if (describe(odd) != describe(usual)) {
    return "called " + describe(odd) + ", but " + usual_rank + " " + describe(usual);
  }
  if (odd.name == CallName::route) {
    return "has other experts, another placement or another capacity factor than " + usual_rank;
  }
  return "called " + describe(odd) + " for another batch than " + usual_rank;
}

/// For all ranks to call, once they know that something is wrong.
[[noreturn]] void refuse_on_all(Communicator& comm, const CallArguments& own,
                                std::string_view own_error) {
  const auto heads = training::gather_arguments(comm, "expert exchange", own, own_error);
  const auto found = training::find_disagreement(heads);
  if (!found) training::refuse("expert exchange: the ranks called different exchanges.");
  const auto& [usual, odd, culprits] = *found;
  training::refuse(
      "expert exchange: rank " + std::to_string(odd.rank) + " " +
          describe_difference(odd.passed, usual.passed, "rank " + std::to_string(usual.rank)) + ".",
      culprits);
}

}  // namespace

std::size_t CallCheck::most_choices(int ranks) { return 2048 / std::max(ranks, 8); }

template <typename Write>
void CallCheck::swap_blocks(Room& room, Write write) {
  const int own = comm_.rank();
  const int size = comm_.size();
  const auto lay_out = [&](int area, std::vector<std::size_t>& lengths) {
    for (std::size_t& bytes : lengths) bytes = block_bytes(size, bytes);
    if (!room.is_padded) lengths[own] = 0;
    return staging_.get(area, std::reduce(lengths.begin(), lengths.end()));
  };
  const std::span<std::byte> leaving = lay_out(0, room.leaving);
  const std::span<std::byte> arriving = lay_out(1, room.arriving);
  std::byte* to = leaving.data();
  const std::byte* from = arriving.data();
  for (int rank = 0; rank < size; ++rank) {
    if (rank != own) {
      write(rank, to);
      arrived_[rank] = from;
    }
    to += room.leaving[rank];
    from += room.arriving[rank];
  }
  if (room.is_padded) {
    comm_.all_to_all(leaving, arriving);
  } else {
    comm_.all_to_all_v(leaving, room.leaving, arriving, room.arriving);
  }
}

template <typename Write>
void CallCheck::check(const CallArguments& own, std::string_view own_error, Write write) {
  const bool still_holds = agreement_holds();
  Agreed agreed = std::exchange(agreed_, {});
  if (!still_holds) {
    // A replacement replays its set-up and then joins the others in one epoch. It cannot tell when
    // to forget what the set-up agreed on.
    agreed = {.epoch = comm_.epoch(),
              .members = {comm_.members().begin(), comm_.members().end()},
              .may_have_room = comm_.options().on_failure != OnFailure::replace};
  }
  const Head head{{comm_.rank(), comm_.id(), static_cast<std::uint32_t>(own_error.size()), 1}, own};
  const std::uint64_t history = history_of(agreed.last_dispatch, agreed.last_combine);
  const auto write_block = [&](int rank, std::byte* block) {
    std::memcpy(block, &head, sizeof head);
    std::memcpy(block + sizeof head, &history, sizeof history);
    write(rank, block + kHeadBytes);
  };

  const int size = comm_.size();
  const std::size_t bytes = block_bytes(size, 0);
  table_.resize(size * bytes);
  arrived_.resize(size);
  for (int rank = 0; rank < size; ++rank) arrived_[rank] = &table_[rank * bytes];
  const std::span<std::byte> own_block(&table_[head.rank * bytes], bytes);
  write_block(head.rank, own_block.data());
  if (std::optional<Room> room = std::exchange(agreed.room, {})) {
    swap_blocks(*room, write_block);
  } else {
    comm_.all_gather(own_block, table_);
  }

  const auto agrees = [&](const std::byte* block) { return is_valid_and_has(block, own); };
  if (!std::ranges::all_of(arrived_, agrees)) refuse_on_all(comm_, own, own_error);
  // Only in a replayed set-up, whose table is the recorded one.
  if (!own_error.empty()) training::refuse("expert exchange: " + std::string(own_error));

  // Some rank has a new exchange, or another one.
  if (std::ranges::count(arrived_, history, history_in) != size)
    agreed.last_dispatch = agreed.last_combine = std::nullopt;
  if (own.name == CallName::dispatch) agreed.last_dispatch = own;
  if (own.name == CallName::combine) agreed.last_combine = own;
  agreed_ = std::move(agreed);
}

void CallCheck::run(const CallArguments& own, std::string_view own_error,
                    std::span<const std::uint32_t> note) {
  assert(note.size() <= note_words(comm_.size()));
  check(own, own_error, [&](int, std::byte* to) { std::ranges::copy(std::as_bytes(note), to); });
}

void CallCheck::run_with_rows(const CallArguments& own,
                              const std::function<void(int, std::byte*)>& pack) {
  assert(has_room_for(own));
  check(own, {}, [&](int rank, std::byte* to) {
    if (rank != comm_.rank()) pack(rank, to);
  });
}

void CallCheck::expect(CallName name, const detail::ExpertRouting& routing) {
  const bool is_dispatch = name == CallName::dispatch;
  const std::optional<CallArguments>& last =
      is_dispatch ? agreed_.last_dispatch : agreed_.last_combine;
  if (!agreed_.may_have_room || !last || last->memory != MemoryKind::host || last->has_mover != 0)
    return;
  const auto room_for = is_dispatch ? room_for_dispatch : room_for_combine;
  agreed_.room = room_for(routing, comm_.rank(), last->width * size_of(last->type));
  agreed_.expected = *last;
  agreed_.expected.fingerprint = routing.fingerprint;
}

bool CallCheck::has_room_for(const CallArguments& own) const {
  return agreed_.room && agreed_.expected == own && agreement_holds();
}

bool CallCheck::agreement_holds() const {
  return agreed_.epoch == comm_.epoch() && std::ranges::equal(agreed_.members, comm_.members());
}

std::span<const std::uint32_t> CallCheck::note_from(int rank) const {
  return {reinterpret_cast<const std::uint32_t*>(rows_from(rank)), note_words(comm_.size())};
}

const std::byte* CallCheck::rows_from(int rank) const { return arrived_[rank] + kHeadBytes; }

}  // namespace collectives::experts
