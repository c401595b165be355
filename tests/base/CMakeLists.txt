collectives_test(base SOURCES base_test.cpp blocking_test.cpp cpu_quota_test.cpp USES collectives_support)
