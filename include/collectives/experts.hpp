// The exchange of a mixture of experts: tokens go to the ranks of the experts that they chose, and
// the experts' outputs come back.
//
//   ExpertExchange exchange(comm, {.experts = 8});
//   const ExpertRoutes routes = exchange.route(expert_ids, top_k);
//   std::vector<float> inputs(routes.rows() * width);
//   exchange.dispatch(routes, tokens, inputs, width);
//   exchange.combine(routes, run_experts(inputs, routes.counts()), weights, result, width);
#pragma once

#include <collectives/communicator.hpp>
#include <collectives/local_device.hpp>

namespace collectives {

namespace detail {
struct ExpertRouting;
class ExpertRowExchange;
}  // namespace detail

struct ExpertOptions {
  int experts = 1;

  /// An expert takes at most ceil(capacity_factor * all ranks' choices / experts) choices: the
  /// first by rank, then token, then choice. Without it, nothing is dropped.
  std::optional<double> capacity_factor{};

  /// The rank of each expert. By default, rank r has Communicator::block(experts, r).
  std::vector<int> placement{};
};

/// What a batch asked of the whole group. It is the same on every rank.
struct ExpertReport {
  std::vector<std::size_t> load;     ///< By expert: the choices of it, dropped ones too.
  std::vector<std::size_t> dropped;  ///< By expert.
  std::optional<std::size_t> capacity;
  double imbalance = 1;           ///< The highest load over the mean load.
  std::vector<std::size_t> rows;  ///< By rank: the rows that its experts get.
  int busiest_rank = 0;           ///< The first of those with the most rows.

  /// traffic[i][j] of rank i's tokens go to rank j.
  std::vector<std::vector<std::size_t>> traffic;
};

/// Where one batch's tokens go. It never changes, is cheap to copy, and serves any number of calls,
/// such as those of the backward pass, until the members change.
class COLLECTIVES_API ExpertRoutes {
 public:
  /// This rank's experts, in ascending order.
  [[nodiscard]] std::span<const int> experts() const;

  /// How many rows each of them gets. An expert's rows are in order of rank, token and choice.
  [[nodiscard]] std::span<const std::size_t> counts() const;

  /// The sum of counts().
  [[nodiscard]] std::size_t rows() const;

  /// The places in this rank's `expert_ids` of the choices that were dropped, in ascending order.
  [[nodiscard]] std::span<const std::size_t> dropped() const;

  [[nodiscard]] const ExpertReport& report() const;

 private:
  friend class ExpertExchange;

  explicit ExpertRoutes(std::shared_ptr<const detail::ExpertRouting> routing)
      : routing_(std::move(routing)) {}

  std::shared_ptr<const detail::ExpertRouting> routing_;
};

/// The caller's own kernel and memory for rows, in place of the library's.
class RowMover {
 public:
  virtual ~RowMover() = default;

  /// Area 0 or 1, with at least that many bytes of the rows' kind of memory. Work on stream() uses
  /// it up to the last sum() of the exchange's call.
  virtual void* scratch(int area, std::size_t bytes) = 0;

  /// Queues the sums on stream(). There is at least one.
  virtual void sum(const RowSums& sums) = 0;

  [[nodiscard]] virtual Stream stream() const = 0;
};

struct RowOptions {
  /// The result is then ready in the order of the mover's stream.
  RowMover* mover = nullptr;

  /// For device memory without a mover: the rows are read, and the result is ready, in its order.
  /// Without it, the call follows the work on the null stream, and returns with the result final.
  std::optional<Stream> stream{};
};

/// All calls but place() and placement() are collective. If any rank's arguments are wrong, or
/// ranks disagree, every rank throws `invalid_argument`, and the call counts as not made. Once the
/// members have changed, calls throw `membership_changed` until place().
///
/// Rows have `width` elements, and their buffers must say what kind of memory they are.
class COLLECTIVES_API ExpertExchange {
 public:
  /// It exchanges nothing. `comm` must stay where it is for as long as this is used.
  ExpertExchange(Communicator& comm, const ExpertOptions& options);
  ExpertExchange(ExpertExchange&& other) noexcept;
  ExpertExchange& operator=(ExpertExchange&& other) noexcept;
  ~ExpertExchange();

  /// Places the experts on the present members, as ExpertOptions::placement does. Moving their
  /// parameters is up to the caller.
  void place(std::span<const int> placement = {});
  [[nodiscard]] std::span<const int> placement() const { return options_.placement; }

  /// `expert_ids` has `top_k` choices for each of this rank's tokens, of which there may be none.
  [[nodiscard]] ExpertRoutes route(std::span<const std::int64_t> expert_ids, std::size_t top_k);

  /// `out` gets routes.rows() rows, grouped by expert. A token crosses to a rank once, however many
  /// of its experts are there. Rows may be of any type.
  void dispatch(const ExpertRoutes& routes, ConstBuffer tokens, Buffer out, std::size_t width,
                const RowOptions& options = {});

  /// `out` gets, for each token, the sum of its experts' `outputs` times `weights`, which are laid
  /// out as the ids were; if empty, they are all 1. Dropped choices add nothing. Rows are f32 or
  /// bf16. The sum of a token's several experts on another rank is rounded to bf16 once more.
  void combine(const ExpertRoutes& routes, ConstBuffer outputs, std::span<const float> weights,
               Buffer out, std::size_t width, const RowOptions& options = {});

  /// Carries a number for each choice, such as its weight, to that choice's row.
  [[nodiscard]] std::vector<float> to_rows(const ExpertRoutes& routes,
                                           std::span<const float> of_choices);

  /// The way back, as for the gradient of the weights. A dropped choice gets 0.
  [[nodiscard]] std::vector<float> to_choices(const ExpertRoutes& routes,
                                              std::span<const float> of_rows);

  /// In place of whichever call the others make: all ranks throw `invalid_argument` with `reason`.
  [[noreturn]] void refuse(std::string_view reason);

 private:
  Communicator* comm_;
  ExpertOptions options_;
  std::vector<MemberId> placed_on_;
  std::unique_ptr<detail::ExpertRowExchange> row_exchange_;
};

}  // namespace collectives
