#include "bootstrap/name_lookup.hpp"

#include "base/thread.hpp"

namespace collectives::bootstrap {
namespace {

// Every rank of a large job may be asking, for as long as the job waits or runs.
constexpr Milliseconds kLeastBetweenLookups{100};
constexpr Milliseconds kMostBetweenLookups{10'000};

// A name service that answers within this saves its caller a try at an old address.
constexpr Milliseconds kPromptAnswer{20};

}  // namespace

const std::vector<net::Endpoint>& NameLookup::endpoints() {
  if (!first_asked_) {
    endpoints_ = net::Endpoint::resolve(name_, port_);
    first_asked_ = Clock::now();
    const bool is_fixed = name_ == "localhost" || net::Endpoint::numeric(name_, port_);
    next_due_ = is_fixed ? Instant::max() : *first_asked_ + kLeastBetweenLookups;
  }
  if (!answer_.valid() && Clock::now() >= next_due_) ask_again();
  if (answer_.valid() && answer_.wait_for(Milliseconds(0)) == std::future_status::ready) {
    if (std::vector<net::Endpoint> found = answer_.get(); !found.empty()) {
      endpoints_ = std::move(found);
    }
  }
  return endpoints_;
}

void NameLookup::ask_again() {
  const Instant now = Clock::now();
  next_due_ = now + std::clamp<Clock::duration>((now - *first_asked_) / 4, kLeastBetweenLookups,
                                                kMostBetweenLookups);
  const auto question = std::make_shared<std::packaged_task<std::vector<net::Endpoint>()>>(
      [name = name_, port = port_] { return net::Endpoint::resolve(name, port); });
  auto answer = question->get_future();
  // Nothing can cut a lookup short, so the thread owns all that it uses, and ends by itself.
  start_thread("coll-lookup", [question] { (*question)(); }).detach();
  answer_ = std::move(answer);
  answer_.wait_for(kPromptAnswer);
}

}  // namespace collectives::bootstrap
