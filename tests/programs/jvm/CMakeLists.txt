add_fixture(jvm_native_pool native_pool.c SHARED OPTIONS -O0)

find_program(JAVAC javac)
if(NOT JAVAC)
  skip_fixture(jvm_shapes javac)
  skip_fixture(jvm_frameworks javac)
  return()
endif()

# The fixture is a class path, built so that JDK 8 and every later one can run it.
file(REMOVE ${FIXTURE_DIR}/jvm_shapes.skipped)
add_custom_command(OUTPUT ${FIXTURE_DIR}/jvm_shapes/Shapes.class
  COMMAND ${JAVAC} -g --release 8 -Xlint:-options -d ${FIXTURE_DIR}/jvm_shapes
    ${CMAKE_CURRENT_SOURCE_DIR}/Shapes.java ${CMAKE_CURRENT_SOURCE_DIR}/Virtual.java
  DEPENDS Shapes.java Virtual.java
  VERBATIM)
add_custom_target(jvm_shapes ALL DEPENDS ${FIXTURE_DIR}/jvm_shapes/Shapes.class)

# The fixture is a file of arguments for `java`, with the class path.
set(class_path ${FIXTURE_DIR}/jvm_frameworks.classes)
foreach(name HikariCP h2 slf4j-api slf4j-nop commons-pool2 jetty9-io jetty9-util jctools-core
    netty-buffer netty-common netty-resolver netty-transport jboss-threads jboss-logging
    wildfly-common)
  find_file(JAR_${name} ${name}.jar PATHS /usr/share/java NO_CMAKE_FIND_ROOT_PATH)
  if(NOT JAR_${name})
    skip_fixture(jvm_frameworks ${name}.jar)
    return()
  endif()
  string(APPEND class_path ":${JAR_${name}}")
endforeach()
file(REMOVE ${FIXTURE_DIR}/jvm_frameworks.skipped)
file(WRITE ${FIXTURE_DIR}/jvm_frameworks "-XX:-UsePerfData -XX:TieredStopAtLevel=1 -Xmx64m -cp \"${class_path}\"\n")
add_custom_command(OUTPUT ${FIXTURE_DIR}/jvm_frameworks.classes/Frameworks.class
  COMMAND ${JAVAC} -g -nowarn -cp ${class_path} -d ${FIXTURE_DIR}/jvm_frameworks.classes
    ${CMAKE_CURRENT_SOURCE_DIR}/Frameworks.java
  DEPENDS Frameworks.java
  VERBATIM)
add_custom_target(jvm_frameworks ALL DEPENDS ${FIXTURE_DIR}/jvm_frameworks.classes/Frameworks.class)
