# Somebody else's project: it sees only the installed package.
cmake_minimum_required(VERSION 3.18...3.25)
project(consumer C)

find_package(poolwatch 0.1 REQUIRED)

enable_testing()
poolwatch_add_test(NAME green COMMAND nested)
poolwatch_add_test(NAME strict COMMAND nested OPTIONS --fail-on hazard)
poolwatch_add_test(NAME inverted COMMAND nested OPTIONS --fail-on hazard)
set_tests_properties(inverted PROPERTIES WILL_FAIL ON)
poolwatch_add_test(NAME matched COMMAND nested OPTIONS --fail-on hazard)
set_tests_properties(matched PROPERTIES PASS_REGULAR_EXPRESSION ".")
poolwatch_add_test(NAME squeezed COMMAND nested OPTIONS --squeeze 1)
poolwatch_add_test(NAME arguments COMMAND printf "<%s>" "a;b" "" "c \"d\"")

add_executable(nested nested.c)
target_include_directories(nested PRIVATE ../../../../samples/refpool)
target_link_libraries(nested PRIVATE ${REFPOOL} poolwatch::header)
