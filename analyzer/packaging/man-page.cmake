# Writes poolwatch.1 from what --help prints, so that no option is described twice.
cmake_minimum_required(VERSION 3.18...3.25)
set(ENV{ARGP_HELP_FMT} rmargin=9999) # a line for each option

function(read_help)
  execute_process(COMMAND ${POOLWATCH} ${ARGN} --help OUTPUT_VARIABLE help RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "${POOLWATCH} ${ARGN} --help failed: ${status}")
  endif()
  string(REPLACE "\\" "\\e" help "${help}")
  set(help "${help}" PARENT_SCOPE)
endfunction()

read_help()
string(REGEX MATCHALL "\n  [a-z]+ +[A-Z]*  +[A-Z]" commands "${help}")
list(TRANSFORM commands REPLACE "\n  ([a-z]+).*" "\\1")

foreach(command IN LISTS commands)
  read_help(${command})
  string(REGEX MATCH "poolwatch ${command} ([^\n]*)\n([^\n]*)\n(.*)--help[^\n]*\n(.*)" _ "${help}")
  set(operands "${CMAKE_MATCH_1}")
  set(purpose "${CMAKE_MATCH_2}")
  set(options "${CMAKE_MATCH_3}")
  string(STRIP "${CMAKE_MATCH_4}" details)
  string(REGEX REPLACE "\n +-h, $" "" options "${options}")
  string(REGEX REPLACE "\n +(--[a-z-]+)([^ \n]*)[ \n]+" "\n.TP\n\\\\fB\\1\\\\fI\\2\\\\fR\n" options
    "${options}")
  string(APPEND SYNOPSIS ".B poolwatch ${command}\n${operands}\n.br\n")
  string(APPEND COMMANDS ".SS ${command}\n${purpose}.\n${details}${options}\n")
endforeach()

string(REPLACE "-" "\\-" SYNOPSIS "${SYNOPSIS}")
string(REPLACE "-" "\\-" COMMANDS "${COMMANDS}")
string(STRIP "${SYNOPSIS}" SYNOPSIS)
string(STRIP "${COMMANDS}" COMMANDS)
configure_file(${CMAKE_CURRENT_LIST_DIR}/poolwatch.1.in poolwatch.1 @ONLY)
file(TOUCH poolwatch.1) # even if unchanged, or it would be made again at every build
