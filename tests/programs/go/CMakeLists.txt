file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.go)

# add_go_fixture(NAME COMPILER USES_CGO FLAG...). Go keeps its usual cache, since compiling the
# standard library anew takes a minute.
function(add_go_fixture name compiler cgo)
  find_program(GO_${compiler} ${compiler})
  if(NOT GO_${compiler})
    skip_fixture(${name} ${compiler})
    return()
  endif()
  file(REMOVE ${FIXTURE_DIR}/${name}.skipped)
  add_custom_command(OUTPUT ${FIXTURE_DIR}/${name}
    COMMAND ${CMAKE_COMMAND} -E env --unset=GOROOT GOFLAGS= GOPROXY=off GOTOOLCHAIN=local
      $<$<BOOL:${CMAKE_CROSSCOMPILING}>:GOARCH=arm64>
      CGO_ENABLED=${cgo} CC=${CMAKE_C_COMPILER}
      ${GO_${compiler}} build -buildvcs=false ${ARGN} -o ${FIXTURE_DIR}/${name}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS ${sources}
    COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${name} ALL DEPENDS ${FIXTURE_DIR}/${name})
endfunction()

add_go_fixture(go_oldest go 0 "-ldflags=-s -w")
add_go_fixture(go_newest go-newest 0 "-ldflags=-s -w")
add_go_fixture(go_oldest_cgo go 1)
add_go_fixture(go_newest_cgo go-newest 1 -buildmode=pie -trimpath "-ldflags=-s -w")
