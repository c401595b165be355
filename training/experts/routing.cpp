#include "experts/routing.hpp"

#include <collectives/error.hpp>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "experts/call_check.hpp"
#include "training/common/fingerprint.hpp"

namespace collectives::experts {
namespace {

using detail::ExpertRouting;
using training::Fingerprint;

using Ids = std::span<const std::int64_t>;
using Table = RankLists<std::size_t>;

std::string error_in_ids(Ids ids, std::size_t top_k, int experts) {
  using std::to_string;
  if (top_k == 0 || ids.size() % top_k != 0) {
    return to_string(ids.size()) + " expert ids cannot be " + to_string(top_k) + " for each token.";
  }
  if (ids.size() > kMostChoices) return "there are more than 2^30 expert ids.";
  const auto bad = std::ranges::find_if(ids, [&](auto id) { return id < 0 || id >= experts; });
  if (bad == ids.end()) return {};
  return "token " + to_string((bad - ids.begin()) / top_k) + " chose expert " + to_string(*bad) +
         ", but the experts are 0 to " + to_string(experts - 1) + ".";
}

std::uint64_t fingerprint_of(const ExpertOptions& options) {
  return Fingerprint().add(options.capacity_factor.value_or(0), options.placement).value();
}

bool has_experts_together(const ExpertOptions& options, int ranks) {
  if (options.experts > ranks) return true;
  std::vector<int> placement = options.placement;
  std::ranges::sort(placement);
  return std::ranges::adjacent_find(placement) != placement.end();
}

/// What a rank's note says of its batch. The ids follow, if they fit.
struct Summary {
  std::uint64_t fingerprint;
  std::uint32_t tokens;
  std::uint32_t choices;
  std::uint64_t is_in_shared_memory;
};
static_assert(sizeof(Summary) == CallCheck::kSummaryWords * sizeof(std::uint32_t));

bool shares_memory_with_all(const Communicator& comm) {
  for (int rank = 0; rank < comm.size(); ++rank) {
    if (rank != comm.rank() && comm.transport_to(rank) != "shm") return false;
  }
  return true;
}

std::vector<std::uint32_t> note_of(const Communicator& comm, Ids ids, std::size_t top_k) {
  const Summary summary{
      Fingerprint().add(top_k, ids).value(), static_cast<std::uint32_t>(ids.size() / top_k),
      static_cast<std::uint32_t>(ids.size()), shares_memory_with_all(comm) ? 1U : 0U};
  if (ids.size() > CallCheck::most_choices(comm.size())) ids = {};
  std::vector<std::uint32_t> note(CallCheck::kSummaryWords + ids.size());
  std::memcpy(note.data(), &summary, sizeof summary);
  std::ranges::transform(ids, note.begin() + CallCheck::kSummaryWords,
                         [](std::int64_t id) { return static_cast<std::uint32_t>(id); });
  return note;
}

Summary summary_in(std::span<const std::uint32_t> note) {
  Summary summary{};
  std::memcpy(&summary, note.data(), sizeof summary);
  return summary;
}

std::span<const std::uint32_t> ids_in(std::span<const std::uint32_t> note) {
  return note.subspan(CallCheck::kSummaryWords, summary_in(note).choices);
}

/// Returns how many choices of each rank's are kept, by the rank of their expert. Fills all of the
/// report but the traffic, and turns `asked`, by rank and expert, into what is granted.
Table grant(Table& asked, const ExpertOptions& options, ExpertReport& report) {
  const std::size_t experts = options.placement.size();
  report.load.assign(experts, 0);
  for (int rank = 0; rank < asked.ranks(); ++rank) {
    std::ranges::transform(report.load, asked[rank], report.load.begin(), std::plus());
  }
  const auto total = static_cast<double>(std::reduce(report.load.begin(), report.load.end()));
  const double mean = total / options.experts;
  if (total > 0) report.imbalance = static_cast<double>(std::ranges::max(report.load)) / mean;
  if (options.capacity_factor) {
    report.capacity =
        static_cast<std::size_t>(std::min(std::ceil(*options.capacity_factor * mean), total));
  }

  Table kept(asked.ranks(), asked.ranks());
  std::vector<std::size_t> room(experts, report.capacity.value_or(SIZE_MAX));
  report.dropped = report.load;
  report.rows.assign(asked.ranks(), 0);
  for (int rank = 0; rank < asked.ranks(); ++rank) {
    for (std::size_t expert = 0; expert < experts; ++expert) {
      const std::size_t granted = asked[rank][expert] = std::min(asked[rank][expert], room[expert]);
      room[expert] -= granted;
      report.dropped[expert] -= granted;
      report.rows[options.placement[expert]] += granted;
      kept[rank][options.placement[expert]] += granted;
    }
  }
  const auto busiest = std::ranges::max_element(report.rows);
  report.busiest_rank = static_cast<int>(busiest - report.rows.begin());
  if (*busiest > kMostChoices) {
    throw Error(ErrorCode::invalid_argument,
                "expert exchange: one rank's experts would get more than 2^30 rows.");
  }
  return kept;
}

/// Fills a rank's routing from the ids of the whole group.
class Router {
 public:
  Router(Communicator& comm, const ExpertOptions& options, ExpertRouting& routing)
      : comm_(comm),
        options_(options),
        routing_(routing),
        own_(comm.rank()),
        size_(comm.size()),
        granted_(size_, options.experts),
        next_row_(options.experts),
        last_token_(size_),
        next_sent_(size_) {}

  /// Each rank has every rank's ids, and so needs no collective.
  void route_from_notes(const CallCheck& check) {
    for (int rank = 0; rank < size_; ++rank) {
      for (const std::uint32_t id : ids_in(check.note_from(rank))) ++granted_[rank][id];
    }
    lay_out();
    Choice* received = routing_.received.all().data();
    for (int rank = 0; rank < size_; ++rank) {
      const std::span<const std::uint32_t> ids = ids_in(check.note_from(rank));
      keep_granted(rank, ids, [&](Choice choice, int to) {
        if (to == own_) *received++ = {choice.token, next_row_[ids[choice.index]]++};
      });
    }
  }

  /// Each rank works on its own ids alone, and tells the others what they need in three
  /// collectives.
  void route_by_collectives(Ids ids) {
    for (const std::int64_t id : ids) ++granted_[own_][id];
    comm_.all_gather(granted_[own_], granted_.all());
    lay_out();
    keep_granted(own_, ids, [](Choice, int) {});

    Table traffic(size_, size_);
    comm_.all_gather(routing_.report.traffic[own_], traffic.all());
    for (int rank = 0; rank < size_; ++rank) {
      std::ranges::copy(traffic[rank], routing_.report.traffic[rank].begin());
    }

    std::vector<std::uint64_t> leaving(routing_.sent.all().size());
    std::vector<std::uint64_t> arriving(routing_.rows);
    std::ranges::transform(routing_.sent.all(), leaving.begin(),
                           [&](Choice choice) { return ids[choice.index] << 32 | choice.token; });
    comm_.all_to_all_v(leaving, routing_.kept[own_], arriving, routing_.received.lengths());
    std::ranges::transform(arriving, routing_.received.all().begin(), [&](std::uint64_t word) {
      return Choice{static_cast<std::uint32_t>(word), next_row_[word >> 32]++};
    });
  }

 private:
  /// All that follows from how often each rank chose each expert.
  void lay_out() {
    ExpertReport& report = routing_.report;
    routing_.kept = grant(granted_, options_, report);
    report.traffic.assign(size_, std::vector<std::size_t>(size_));

    std::vector<std::size_t> arriving(size_);
    for (int rank = 0; rank < size_; ++rank) arriving[rank] = routing_.kept[rank][own_];
    routing_.received = RankLists<Choice>(arriving);
    routing_.sent = RankLists<Choice>(routing_.kept[own_]);
    for (int rank = 0; rank < size_; ++rank) next_sent_[rank] = routing_.sent[rank].data();

    for (int expert = 0; expert < options_.experts; ++expert) {
      if (options_.placement[expert] != own_) continue;
      next_row_[expert] = static_cast<std::uint32_t>(routing_.rows);
      routing_.experts.push_back(expert);
      routing_.counts.push_back(report.load[expert] - report.dropped[expert]);
      routing_.rows += routing_.counts.back();
    }
  }

  /// Calls `keep` with each choice of that rank's that is not dropped, and with its expert's rank.
  /// Fills that rank's traffic, and for this rank the lists of its choices.
  template <typename Id, typename Keep>
  void keep_granted(int rank, std::span<const Id> ids, Keep keep) {
    const std::span<std::size_t> granted = granted_[rank];
    const std::span<std::size_t> traffic = routing_.report.traffic[rank];
    const std::size_t top_k = ids.empty() ? 0 : ids.size() / routing_.tokens[rank];
    std::ranges::fill(last_token_, UINT32_MAX);
    for (std::uint32_t token = 0, index = 0; index < ids.size(); ++token) {
      for (const std::size_t end = index + top_k; index < end; ++index) {
        if (granted[ids[index]] == 0) {
          if (rank == own_) routing_.dropped.push_back(index);
          continue;
        }
        --granted[ids[index]];
        const int to = options_.placement[ids[index]];
        traffic[to] += std::exchange(last_token_[to], token) != token ? 1 : 0;
        if (rank == own_) {
          routing_.rank_of_choice[index] = to;
          *next_sent_[to]++ = {token, index};
        }
        keep(Choice{token, index}, to);
      }
    }
  }

  Communicator& comm_;
  const ExpertOptions& options_;
  ExpertRouting& routing_;
  int own_;
  int size_;
  Table granted_;                        // By rank and expert. Until lay_out(), what is asked for.
  std::vector<std::uint32_t> next_row_;  // By expert.
  std::vector<std::uint32_t> last_token_;  // By the rank that it went to.
  std::vector<Choice*> next_sent_;         // By rank.
};

}  // namespace

ExpertRouting make_routing(CallCheck& check, const ExpertOptions& options, Ids ids,
                           std::size_t top_k) {
  Communicator& comm = check.comm();
  ExpertRouting routing{.members = {comm.members().begin(), comm.members().end()},
                        .fingerprint = fingerprint_of(options),
                        .top_k = top_k,
                        .tokens = std::vector<std::size_t>(comm.size()),
                        .has_experts_together = has_experts_together(options, comm.size())};
  const std::string error = error_in_ids(ids, top_k, options.experts);
  const auto note = error.empty() ? note_of(comm, ids, top_k) : std::vector<std::uint32_t>();
  check.run({.fingerprint = routing.fingerprint}, error, note);
  std::size_t most_choices = 0;
  for (int rank = 0; rank < comm.size(); ++rank) {
    const Summary summary = summary_in(check.note_from(rank));
    routing.tokens[rank] = summary.tokens;
    routing.fingerprint = Fingerprint().add(routing.fingerprint, summary.fingerprint).value();
    routing.is_in_shared_memory &= summary.is_in_shared_memory != 0;
    most_choices = std::max<std::size_t>(most_choices, summary.choices);
  }

  routing.is_small = most_choices <= CallCheck::most_choices(comm.size());

  // A replacement that replays its set-up gets the recorded notes, its own among them.
  const Summary own = summary_in(check.note_from(comm.rank()));
  if (own.choices != ids.size() || own.tokens != ids.size() / top_k ||
      (!routing.is_small && own.fingerprint != summary_in(note).fingerprint)) {
    throw Error(ErrorCode::mismatch,
                "expert exchange: this replacement routes other ids in its set-up than its rank "
                "did. A set-up must be the same each time.");
  }

  routing.rank_of_choice.assign(ids.size(), ExpertRouting::kDropped);
  Router router(comm, options, routing);
  if (routing.is_small) {
    router.route_from_notes(check);
  } else {
    router.route_by_collectives(ids);
  }
  return routing;
}

}  // namespace collectives::experts
