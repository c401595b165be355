# The suite that cmake/Package.cmake installs. It sees the public headers alone.
add_library(transport_contract OBJECT contract/transport_contract.cpp contract/wiring.cpp)
target_include_directories(transport_contract PUBLIC contract)
target_link_libraries(transport_contract PUBLIC collectives_headers GTest::gtest)
target_compile_options(transport_contract PRIVATE -O0)
set_target_properties(transport_contract PROPERTIES UNITY_BUILD ${COLLECTIVES_UNITY_BUILD})

collectives_test(transports SOURCES built_in_test.cpp USES transport_contract collectives_support)

if(COLLECTIVES_TEST_UCX)
  # Two programs, since the second forks ranks, which must be the first to load UCX.
  collectives_test(ucx_contract
    SOURCES ucx_contract_test.cpp ucx_link_test.cpp
    USES transport_contract collectives_support collectives_xxhash)
  target_include_directories(ucx_contract_test PRIVATE ${PROJECT_SOURCE_DIR}/transports)
  collectives_test(ucx SOURCES ucx_test.cpp ucx_kills_test.cpp ucx_verbs_test.cpp
    USES collectives_support TIMEOUT 3600)
  # The module then uses the program's copy of the library, which knows what to close in a child.
  set_target_properties(ucx_test PROPERTIES ENABLE_EXPORTS ON)
endif()

add_subdirectory(mpi)
