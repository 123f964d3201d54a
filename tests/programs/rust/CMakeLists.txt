find_program(CARGO cargo)
set(registry /usr/share/cargo/registry)
set(missing)
foreach(crate futures rayon threadpool tokio)
  file(GLOB found ${registry}/${crate}-[0-9]*)
  if(NOT found)
    set(missing librust-${crate}-dev)
  endif()
endforeach()
if(NOT CARGO)
  set(missing cargo)
endif()
if(missing)
  skip_fixture(rust_shapes ${missing})
  return()
endif()

# Built from Debian's crates alone, and from a copy of the manifest, beside which cargo writes.
file(REMOVE ${FIXTURE_DIR}/rust_shapes.skipped)
configure_file(Cargo.toml.in Cargo.toml @ONLY)
file(CONFIGURE OUTPUT .cargo/config.toml CONTENT
  "source.crates-io.replace-with = 'debian'\nsource.debian.directory = '${registry}'\n")
add_custom_command(OUTPUT ${FIXTURE_DIR}/rust_shapes
  COMMAND ${CMAKE_COMMAND} -E rm -f Cargo.lock
  COMMAND ${CARGO} build --quiet --release --offline --target-dir target
  COMMAND ${CMAKE_COMMAND} -E copy target/release/shapes ${FIXTURE_DIR}/rust_shapes
  DEPENDS shapes.rs ${CMAKE_CURRENT_BINARY_DIR}/Cargo.toml
  VERBATIM)
add_custom_target(rust_shapes ALL DEPENDS ${FIXTURE_DIR}/rust_shapes)
