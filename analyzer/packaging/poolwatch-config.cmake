# find_package(poolwatch) gives:
#
#   poolwatch::header     poolwatch.h, for a program that describes its own pool; links nothing
#   poolwatch::poolwatch  the command
#
#   poolwatch_add_test(NAME name COMMAND command [argument...]
#                      [OPTIONS flag...] [WORKING_DIRECTORY folder])
#
# The test is as add_test() would make it, but runs under `poolwatch check`, with the flags in
# POOLWATCH_TEST_OPTIONS and then those in OPTIONS. A finding ends it by a signal, because
# PASS_REGULAR_EXPRESSION and WILL_FAIL would let a mere exit status pass.

cmake_policy(VERSION 3.18...3.25)
include("${CMAKE_CURRENT_LIST_DIR}/poolwatch-targets.cmake")

function(poolwatch_add_test)
  cmake_parse_arguments(PARSE_ARGV 0 arg "" "NAME;WORKING_DIRECTORY" "COMMAND;OPTIONS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "poolwatch_add_test: unexpected arguments: ${arg_UNPARSED_ARGUMENTS}")
  elseif(NOT DEFINED arg_NAME OR NOT DEFINED arg_COMMAND)
    message(FATAL_ERROR "poolwatch_add_test: NAME and COMMAND are required")
  endif()

  # Quoted one by one, so that empty arguments and semicolons survive.
  set(command "")
  foreach(word IN LISTS arg_COMMAND)
    if(command STREQUAL "" AND word MATCHES "^[A-Za-z0-9_.:+-]+$")
      set(is_target "$<TARGET_EXISTS:${word}>")
      set(word "$<${is_target}:$<TARGET_FILE:${word}>>$<$<NOT:${is_target}>:${word}>")
    endif()
    string(APPEND command " [====[${word}]====]")
  endforeach()

  cmake_language(EVAL CODE "add_test(NAME \${arg_NAME}
    WORKING_DIRECTORY \"\${arg_WORKING_DIRECTORY}\"
    COMMAND poolwatch::poolwatch check --abort \${POOLWATCH_TEST_OPTIONS} \${arg_OPTIONS}
      -- ${command})")
endfunction()
