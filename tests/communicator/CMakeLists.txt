add_library(communicator_test_data STATIC data.cpp)
target_link_libraries(communicator_test_data PUBLIC collectives_support)
# The reference is most of the tests' time, and is not what the sanitizers are there for.
target_compile_options(communicator_test_data PRIVATE -O2 -fno-sanitize=all)

collectives_test(communicator
  SOURCES allocation_test.cpp c_api_test.cpp groups_test.cpp means_test.cpp messages_test.cpp
          numbers_test.cpp operations_test.cpp repeats_test.cpp requests_test.cpp
  USES communicator_test_data)

collectives_test(faults
  SOURCES any_sender_test.cpp disagreement_test.cpp exit_test.cpp failure_test.cpp
          hosting_test.cpp interruption_test.cpp late_writer_test.cpp start_up_test.cpp
  USES communicator_test_data)

collectives_test(limits
  SOURCES busy_member_test.cpp limits_test.cpp standard_streams_test.cpp
  USES collectives_support)

collectives_test(scale SOURCES scale_test.cpp USES collectives_support LABELS scale TIMEOUT 3600)

collectives_test(large SOURCES large_test.cpp USES collectives_support LABELS large)

collectives_test(topology SOURCES topology_test.cpp USES communicator_test_data)

add_subdirectory(elastic)
