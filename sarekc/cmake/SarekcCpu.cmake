# Compiles STEM_cpu.c into a target. Its options depend on the kernels, so they are not known until sarekc has run.
# SarekcPublish.cmake copies them from the manifest to a response file.

# Finds OpenMP, and links the target with what the C needs. `result` gets the options that turn OpenMP on, if any.
function(_sarekc_link_cpu result target)
  if(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "sarekc_add_kernels: the target cpu is C, so add C to the languages of project().")
  endif()
  find_package(OpenMP QUIET COMPONENTS C)
  set(options "")
  set(libraries "")
  set(installed "")
  if(OpenMP_C_FOUND)
    separate_arguments(options NATIVE_COMMAND "${OpenMP_C_FLAGS}")
    # An installed library names no path of this machine, and no imported target that its users would have to find.
    list(TRANSFORM OpenMP_C_LIBRARIES REPLACE ".+" "$<BUILD_INTERFACE:\\0>" OUTPUT_VARIABLE libraries)
    list(TRANSFORM options REPLACE ".+" "$<INSTALL_INTERFACE:\\0>" OUTPUT_VARIABLE installed)
    list(TRANSFORM OpenMP_C_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
    list(APPEND options ${includes})
  endif()
  if(NOT WIN32)
    list(APPEND libraries m)
  endif()
  # target_link_libraries would force the project's own calls to use the same signature as this one.
  set_property(TARGET "${target}" APPEND PROPERTY LINK_LIBRARIES ${libraries})
  get_target_property(type "${target}" TYPE)
  if(type MATCHES "^(STATIC|OBJECT)_LIBRARY$")
    set_property(TARGET "${target}" APPEND PROPERTY INTERFACE_LINK_LIBRARIES ${libraries} ${installed})
  endif()
  set("${result}" "${options}" PARENT_SCOPE)
endfunction()

function(_sarekc_set_cpu_options target source response_file openmp_options)
  set(options "@${response_file}" ${openmp_options})
  set_source_files_properties("${source}" TARGET_DIRECTORY "${target}" PROPERTIES
    COMPILE_OPTIONS "${options}"
    OBJECT_DEPENDS "${response_file}"
    SKIP_PRECOMPILE_HEADERS TRUE)
endfunction()
