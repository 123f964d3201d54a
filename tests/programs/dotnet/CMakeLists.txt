find_program(DOTNET dotnet)
find_program(DOTNET8 dotnet8)

# Builds SOURCE as the fixture NAME, an executable beside NAME.dll and NAME.pdb. Every program uses
# the sample's project, from a copy, because the SDK writes into the project's folder. SDK
# names the variable that holds the `dotnet` to build with.
function(add_dotnet_fixture name source configuration sdk)
  if(NOT ${sdk})
    string(TOLOWER ${sdk} program)
    skip_fixture(${name} ${program})
    return()
  endif()
  file(REMOVE ${FIXTURE_DIR}/${name}.skipped)
  set(sample ${PROJECT_SOURCE_DIR}/samples/dotnet)
  set(project ${CMAKE_CURRENT_BINARY_DIR}/${name}_project)
  configure_file(${sample}/SyncOverAsync.csproj ${project}/${name}.csproj COPYONLY)
  configure_file(${sample}/nuget.config ${project}/nuget.config COPYONLY)
  file(CONFIGURE OUTPUT ${project}/Directory.Build.targets
    CONTENT "<Project><ItemGroup><Compile Include=\"${source}\" /></ItemGroup></Project>\n")
  add_custom_command(OUTPUT ${FIXTURE_DIR}/${name}.dll
    COMMAND ${CMAKE_COMMAND} -E env DOTNET_CLI_HOME=${project} DOTNET_CLI_TELEMETRY_OPTOUT=1
      DOTNET_NOLOGO=1 DOTNET_GENERATE_ASPNET_CERTIFICATE=false
      DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE=1 DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
      ${${sdk}} build ${project} -c ${configuration} -v quiet --disable-build-servers
      -o ${FIXTURE_DIR}
    DEPENDS ${source} ${project}/${name}.csproj
    VERBATIM)
  add_custom_target(${name} ALL DEPENDS ${FIXTURE_DIR}/${name}.dll)
endfunction()

add_dotnet_fixture(dotnet_shapes ${CMAKE_CURRENT_SOURCE_DIR}/Shapes.cs Release DOTNET)
add_dotnet_fixture(dotnet_awaits ${CMAKE_CURRENT_SOURCE_DIR}/Awaits.cs Release DOTNET)
add_dotnet_fixture(dotnet8_awaits ${CMAKE_CURRENT_SOURCE_DIR}/Awaits.cs Debug DOTNET8)
add_dotnet_fixture(dotnet_sample ${PROJECT_SOURCE_DIR}/samples/dotnet/SyncOverAsync.cs Debug DOTNET)
