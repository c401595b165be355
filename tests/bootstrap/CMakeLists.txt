collectives_test(bootstrap
  SOURCES all_gather_rendezvous_test.cpp inquiry_test.cpp interface_filter_test.cpp
          rendezvous_test.cpp secret_test.cpp settings_test.cpp slow_peers_test.cpp
  USES collectives_support)

# It has only static assertions, so building it is the test. Debian keeps PMIx under lib/.
find_path(PMIX_INCLUDE_DIR pmix.h HINTS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/include)
if(PMIX_INCLUDE_DIR)
  add_library(pmix_abi_check OBJECT pmix_abi_check.cpp)
  target_include_directories(pmix_abi_check SYSTEM PRIVATE ${PMIX_INCLUDE_DIR})
  target_link_libraries(pmix_abi_check PRIVATE collectives_bootstrap)
else()
  message(STATUS "pmix.h was not found, so the library's declarations of PMIx are not checked")
endif()
