find_program(JAVAC javac)
if(NOT JAVAC)
  skip_fixture(jvm_shapes javac)
  return()
endif()

# The fixture is a class path, built so that JDK 8 and every later one can run it.
file(REMOVE ${FIXTURE_DIR}/jvm_shapes.skipped)
add_custom_command(OUTPUT ${FIXTURE_DIR}/jvm_shapes/Shapes.class
  COMMAND ${JAVAC} -g --release 8 -Xlint:-options -d ${FIXTURE_DIR}/jvm_shapes
    ${CMAKE_CURRENT_SOURCE_DIR}/Shapes.java
  DEPENDS Shapes.java
  VERBATIM)
add_custom_target(jvm_shapes ALL DEPENDS ${FIXTURE_DIR}/jvm_shapes/Shapes.class)
