// The `ucx` transport: UCP's active messages, over whatever fabric UCX finds.
#include <ucx_module.hpp>

#include "upgrading_channel.hpp"

namespace collectives::ucx {
namespace {

class UcxTransport final : public ModuleTransport {
 public:
  explicit UcxTransport(const Setup& setup) : setup_(setup), library_(setup) {
    // Only a worker opens the devices' queues, and registers memory.
    if (setup.rdma_only) Worker(library_.context_for(1), ignore_message, nullptr);
  }

  [[nodiscard]] LinkTraits traits() const override {
    const std::size_t window_bytes =
        setup_.fallback ? std::min(kWindowBytes, setup_.fallback->traits().window_bytes)
                        : kWindowBytes;
    return {.window_bytes = window_bytes,
            .chunk_bytes = std::size_t{256} << 10,
            .multicast = false,
            .latency_ns = 2'000,
            .message_ns = 500,
            .byte_ns = 0.15,
            .local_chunk_bytes = library_.has_shared_memory() ? kSegmentPayloadBytes : 0};
  }

  [[nodiscard]] std::string domain() const override { return setup_.fallback ? "with trials" : ""; }

  [[nodiscard]] std::string address() const override {
    return setup_.fallback ? setup_.fallback->address() : "";
  }

  std::unique_ptr<Channel> open(ChannelContext& context) override {
    auto ucx = std::make_unique<UcxChannel>(context, library_, progress_thread_,
                                            setup_.fallback != nullptr);
    if (!setup_.fallback) return ucx;
    return std::make_unique<UpgradingChannel>(
        setup_.fallback->open(context), std::move(ucx), context.members().size(),
        [this, &context](Peer peer, const Trial& trial) { note(context.members()[peer], trial); });
  }

  [[nodiscard]] bool falls_back_with(MemberId member) const override {
    const std::lock_guard lock(mutex_);
    const auto found = has_passed_.find(member);
    return found != has_passed_.end() && !found->second;
  }

  void finish() override { progress_thread_.stop(); }

 private:
  static ucs_status_t ignore_message(void* /*receiver*/, const void* /*header*/,
                                     std::size_t /*header_bytes*/, void* /*data*/,
                                     std::size_t /*bytes*/,
                                     const ucp_am_recv_param_t* /*details*/) {
    return UCS_OK;
  }

  /// Every channel has a trial of its own, so only a change is logged.
  void note(MemberId member, const Trial& trial) {
    const bool passed = trial.state == Trial::State::passed;
    {
      const std::lock_guard lock(mutex_);
      const auto [known, is_new] = has_passed_.try_emplace(member, passed);
      if (std::exchange(known->second, passed) == passed && !is_new) return;
    }
    if (!setup_.log) return;
    const std::string link = "the link to member " + std::to_string(member);
    if (passed) return setup_.log(LogLevel::info, link + " moves to ucx, since RDMA works");
    setup_.log(LogLevel::warn, link + " stays on tcp, since RDMA does not work: " + trial.reason);
  }

  Setup setup_;
  Library library_;
  ProgressThread progress_thread_;
  mutable std::mutex mutex_;
  std::map<MemberId, bool> has_passed_;  // Of the last trial with each.
};

}  // namespace
}  // namespace collectives::ucx

extern "C" COLLECTIVES_API collectives::ucx::ModuleTransport* collectives_make_ucx_transport(
    const collectives::ucx::Setup& setup) {
  return new collectives::ucx::UcxTransport(setup);
}
