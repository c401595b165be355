#include <collectives/descriptor.hpp>

#include <sys/socket.h>

#include "released.hpp"

namespace collectives::python {
namespace {

/// The control thread logs too, and would miss its heartbeats if it waited for the GIL. So each
/// line goes to a socket that Python reads, after its level, and is dropped if that is full.
LogCallback log_to(int socket) {
  return [owner = std::make_shared<Descriptor>(socket)](LogLevel level, std::string_view line) {
    const std::string packet = static_cast<char>(level) + std::string(line);
    send(owner->get(), packet.data(), packet.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
  };
}

/// Binds a field that Python sets by number.
template <typename Value, typename Field>
void bind_number(nb::class_<Options>& options, const char* name, Field Options::* field) {
  options.def(name, [field](Options& self, std::int64_t number) {
    self.*field = static_cast<Value>(number);
  });
}

}  // namespace

void bind_options(nb::module_& module) {
  nb::class_<Options> options(module, "Options");
  options
      .def("__init__",
           [](Options* self) { new (self) Options{.interrupted = GilRelease::interrupted}; })
      .def("set_log", [](Options& self, int socket) { self.log = log_to(socket); })
      .def_rw("device", &Options::device)
      .def_rw("rank", &Options::rank)
      .def_rw("size", &Options::size)
      .def_rw("rendezvous", &Options::rendezvous)
      .def_rw("secret", &Options::secret)
      .def_rw("transport", &Options::transport)
      .def_rw("network_interface", &Options::network_interface)
      .def_rw("join", &Options::join)
      .def_rw("require_quorum", &Options::require_quorum)
      .def_rw("encrypt", &Options::encrypt)
      .def_rw("fused", &Options::fused)
      .def_rw("tuning", &Options::tuning)
      .def_rw("trace", &Options::trace)
      .def_rw("trace_mib", &Options::trace_mib)
      .def_rw("metrics", &Options::metrics)
      .def_rw("name", &Options::name);
  bind_number<OnFailure>(options, "set_on_failure", &Options::on_failure);
  bind_number<LogLevel>(options, "set_log_level", &Options::log_level);
  bind_number<std::chrono::milliseconds>(options, "set_timeout", &Options::timeout);
  bind_number<std::chrono::milliseconds>(options, "set_heartbeat_timeout",
                                         &Options::heartbeat_timeout);
}

}  // namespace collectives::python
