# CLI11 and nlohmann-json take far longer to optimize than they ever run, and each is read once.
add_library(collectives_cli_json OBJECT
  explain/json.cpp run/summary_json.cpp simulate/json.cpp stragglers/json.cpp)
target_link_libraries(collectives_cli_json PRIVATE
  collectives_simulation collectives_faults collectives_logs nlohmann_json::nlohmann_json)
target_compile_options(collectives_cli_json PRIVATE -O0)
set_target_properties(collectives_cli_json PROPERTIES UNITY_BUILD ${COLLECTIVES_UNITY_BUILD})
set_source_files_properties(flags/dispatch.cpp PROPERTIES COMPILE_OPTIONS -O0)

add_executable(collectives_cli
  flags/dispatch.cpp forward.cpp main.cpp
  doctor/doctor.cpp doctor/doctor_group.cpp doctor/gpu_check.cpp doctor/host_checks.cpp
  doctor/link_check.cpp doctor/link_probe.cpp doctor/link_survey.cpp doctor/rdma_check.cpp
  doctor/settings_check.cpp
  drain/drain.cpp explain/device_costs.cpp explain/explanation.cpp explain/text.cpp
  exec/exec.cpp
  run/census.cpp run/descendants.cpp run/elastic_monitor.cpp run/fault_dispatcher.cpp
  run/fault_log.cpp run/job_environment.cpp run/job_outcome.cpp run/job_runner.cpp run/journal.cpp
  run/output_relay.cpp run/process.cpp run/process_table.cpp run/python_script.cpp
  run/rank_processes.cpp run/rank_socket.cpp run/respawn.cpp run/run.cpp run/summary.cpp
  run/hosts/host_group.cpp run/hosts/host_settings.cpp run/hosts/launcher_mesh.cpp
  run/hosts/launcher_rendezvous.cpp run/hosts/meeting.cpp run/hosts/mpirun.cpp
  run/hosts/publisher.cpp run/hosts/subscription.cpp
  simulate/simulation.cpp simulate/text.cpp stragglers/stragglers.cpp stragglers/text.cpp
  timeline/timeline.cpp)
target_link_libraries(collectives_cli PRIVATE
  collectives collectives_faults collectives_simulation collectives_bootstrap collectives_reduce
  collectives_gpus collectives_logs collectives_offload collectives_telemetry collectives_cli_json
  CLI11::CLI11)
add_subdirectory(plan)
add_subdirectory(status)
add_subdirectory(traffic)

set_target_properties(collectives_cli PROPERTIES
  OUTPUT_NAME collectives
  UNITY_BUILD ${COLLECTIVES_UNITY_BUILD}
  INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS collectives_cli)
