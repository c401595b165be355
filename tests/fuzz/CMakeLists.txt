# Of the engine, the parsers need only PeerMessageQueue. That layer would take far longer to build
# under libFuzzer than all the rest.
add_library(fuzz_entry_points STATIC
  control_message.cpp handshake.cpp harness.cpp message_link.cpp peer_message_queue.cpp
  rendezvous.cpp resumable_stream.cpp tcp_stream.cpp
  ${PROJECT_SOURCE_DIR}/src/engine/peer_message_queue.cpp
  ${PROJECT_SOURCE_DIR}/src/engine/peer_message_queue_receive.cpp
  ${PROJECT_SOURCE_DIR}/src/engine/peer_message_queue_send.cpp)
target_link_libraries(fuzz_entry_points PUBLIC collectives_bootstrap collectives_control_protocol
                                               collectives_tcp)
target_include_directories(fuzz_entry_points PRIVATE
  $<TARGET_PROPERTY:collectives_engine,INTERFACE_INCLUDE_DIRECTORIES>)
set_target_properties(fuzz_entry_points PROPERTIES UNITY_BUILD ${COLLECTIVES_UNITY_BUILD})

target_sources(fuzz_entry_points PRIVATE bootstrap_files.cpp file_harness.cpp tuning_file.cpp)
target_link_libraries(fuzz_entry_points PRIVATE collectives_algorithms)
if(COLLECTIVES_BUILD_TOOLS)
  target_sources(fuzz_entry_points PRIVATE flag_values.cpp logs.cpp measurements.cpp model_config.cpp)
  target_link_libraries(fuzz_entry_points PRIVATE
    collectives_faults collectives_plan collectives_planner collectives_simulation collectives_traffic
    collectives_tune)
  target_compile_definitions(fuzz_entry_points PUBLIC FUZZ_THE_COMMANDS)
endif()

collectives_test(fuzz SOURCES mutation_test.cpp USES fuzz_entry_points)

# It is compiled in every build, so that it is checked.
add_library(fuzz_main OBJECT libfuzzer.cpp)
target_link_libraries(fuzz_main PRIVATE fuzz_entry_points)

if(COLLECTIVES_SANITIZE MATCHES "fuzzer")
  add_executable(fuzz_parsers)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_parsers PRIVATE fuzz_main fuzz_entry_points)
else()
  target_compile_options(fuzz_entry_points PRIVATE -O0)
endif()
