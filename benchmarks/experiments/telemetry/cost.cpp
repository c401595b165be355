// What counting and tracing add to a small all-reduce. Under `collectives run`:
//
//   telemetry-cost BYTES LIBRARY[=TRACE_DIRECTORY]...
//
// The builds take turns in the same processes. Rank 0 prints, for each, the nanoseconds of a
// call in each turn. A turn is long enough to hold its share of the work of the trace's writer.
#include <collectives/collectives.h>

#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr int kTurns = 30;
constexpr int kCallsInTurn = 16'384;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr) throw std::runtime_error("start this with `collectives run`.");
  return value;
}

class LibraryBuild {
 public:
  LibraryBuild(const std::string& argument, int number) {
    const std::size_t equals = argument.find('=');
    library_ = dlopen(argument.substr(0, equals).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library_ == nullptr) throw std::runtime_error(dlerror());
    all_reduce_ = find<decltype(coll_all_reduce)>("coll_all_reduce");

    const std::string rendezvous = variable("COLLECTIVES_RENDEZVOUS") + std::to_string(number);
    const std::string trace = equals == std::string::npos ? "" : argument.substr(equals + 1);
    coll_options options = COLL_OPTIONS_INIT;
    options.rendezvous = rendezvous.c_str();
    if (!trace.empty()) options.trace = trace.c_str();
    check(find<decltype(coll_from_environment)>("coll_from_environment")(&options, &comm_));
  }

  void take_turn(std::vector<float>& data) {
    coll_call_options options = COLL_CALL_OPTIONS_INIT;
    options.memory = COLL_MEMORY_HOST;
    const auto began = std::chrono::steady_clock::now();
    for (int call = 0; call < kCallsInTurn; ++call)
      check(all_reduce_(comm_, data.data(), data.data(), data.size(), COLL_F32, &options));
    const std::chrono::duration<double, std::nano> time = std::chrono::steady_clock::now() - began;
    times_ += (times_.empty() ? "" : ",") + std::to_string(time.count() / kCallsInTurn);
  }

  void end() {
    find<decltype(coll_destroy)>("coll_destroy")(comm_);
    if (variable("COLLECTIVES_RANK") == "0") std::printf("[%s]\n", times_.c_str());
  }

 private:
  template <typename Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  void check(coll_status status) const {
    if (status != COLL_SUCCESS)
      throw std::runtime_error(find<decltype(coll_last_error)>("coll_last_error")());
  }

  void* library_;
  decltype(coll_all_reduce)* all_reduce_;
  coll_comm* comm_ = nullptr;
  std::string times_;
};

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 3) throw std::runtime_error("give the bytes, and the libraries.");
    std::vector<float> data(std::stoul(argv[1]) / sizeof(float));
    std::vector<LibraryBuild> builds;
    for (const char* argument : std::span(argv + 2, argc - 2))
      builds.emplace_back(argument, static_cast<int>(builds.size()));
    for (int turn = 0; turn < kTurns; ++turn) {
      for (LibraryBuild& build : builds) build.take_turn(data);
    }
    for (LibraryBuild& build : builds) build.end();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "telemetry-cost: %s\n", error.what());
    return 1;
  }
}
