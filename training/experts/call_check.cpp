#include "experts/call_check.hpp"

#include <array>
#include <cassert>
#include <cstring>

#include "training/common/argument_check.hpp"

namespace collectives::experts {
namespace {

using Head = training::RankArguments<CallArguments>;
static_assert(std::has_unique_object_representations_v<Head>, "Padding would travel too.");
constexpr std::size_t kHeadWords = sizeof(Head) / sizeof(std::uint32_t);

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

}  // namespace

std::size_t Notes::most_choices(int ranks) { return 2048 / std::max(ranks, 8); }

Notes::Notes(int ranks) : checks_(ranks, kHeadWords + kSummaryWords + most_choices(ranks)) {}

std::span<const std::uint32_t> Notes::operator[](int rank) const {
  return checks_[rank].subspan(kHeadWords);
}

Notes check_call(Communicator& comm, const CallArguments& own, std::string_view own_error,
                 std::span<const std::uint32_t> note) {
  Notes notes(comm.size());
  const std::span<std::uint32_t> check = notes.checks_[comm.rank()];
  const Head head{{comm.rank(), comm.id(), static_cast<std::uint32_t>(own_error.size()), 1}, own};
  assert(kHeadWords + note.size() <= check.size());
  std::memcpy(check.data(), &head, sizeof head);
  std::ranges::copy(note, check.begin() + kHeadWords);
  training::gather_rows(comm, "expert exchange", std::as_bytes(check),
                        std::as_writable_bytes(notes.checks_.all()), own_error,
                        training::OnDeath::fail);

  std::vector<Head> heads(notes.checks_.ranks());
  for (int rank = 0; rank < notes.checks_.ranks(); ++rank) {
    std::memcpy(static_cast<void*>(&heads[rank]), notes.checks_[rank].data(), sizeof(Head));
  }
  const auto found = training::find_disagreement(heads);
  if (!found) return notes;
  const auto& [usual, odd, culprits] = *found;
  training::refuse(
      "expert exchange: rank " + std::to_string(odd.rank) + " " +
          describe_difference(odd.passed, usual.passed, "rank " + std::to_string(usual.rank)) + ".",
      culprits);
}

}  // namespace collectives::experts
