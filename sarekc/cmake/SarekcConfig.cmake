# find_package(Sarekc) defines
#
#   sarekc_add_kernels(<target> SOURCES <file>... TARGETS <cuda|opencl|vulkan|metal|all|cpu|hip|wgsl>...
#                      [EMIT <kind>...] [DEFINES <name>=<value>...] [INCLUDE_DIRECTORIES <dir>...]
#                      [OPTIMISE] [TUNING <file>] [PREFIX <text>] [OPTIONS <option>...] [OUTPUT_DIRECTORY <dir>]
#                      [PUBLIC_HEADERS])
#
# Sarekc_COMMAND is the compiler. It may be set to a list, such as "python;-m;sarekc".

if(CMAKE_VERSION VERSION_LESS 3.20)
  set(Sarekc_FOUND FALSE)
  set(Sarekc_NOT_FOUND_MESSAGE "Sarekc needs CMake 3.20 or later.")
  return()
endif()
cmake_policy(VERSION 3.20...3.25)

# The hints lead from site-packages to the scripts of the same Python environment.
find_program(Sarekc_COMMAND sarekc
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../../../../Scripts"
  NO_CMAKE_FIND_ROOT_PATH
  DOC "The Sarek compiler")
if(NOT Sarekc_COMMAND)
  set(Sarekc_FOUND FALSE)
  set(Sarekc_NOT_FOUND_MESSAGE "The program sarekc was not found. Put it on PATH, or set Sarekc_COMMAND.")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/SarekcCpu.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/SarekcRelink.cmake")

function(sarekc_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIMISE;PUBLIC_HEADERS" "PREFIX;TUNING;OUTPUT_DIRECTORY"
    "SOURCES;TARGETS;EMIT;DEFINES;INCLUDE_DIRECTORIES;OPTIONS")
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "sarekc_add_kernels: `${target}` is not a target; define it first.")
  elseif(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "sarekc_add_kernels: expected a keyword such as SOURCES before `${arg_UNPARSED_ARGUMENTS}`.")
  elseif(NOT arg_SOURCES OR NOT arg_TARGETS)
    message(FATAL_ERROR "sarekc_add_kernels: SOURCES and TARGETS are both needed.")
  endif()
  if(NOT arg_EMIT)
    set(arg_EMIT source header embed launcher)
  endif()
  list(TRANSFORM arg_TARGETS REPLACE "^glsl$" vulkan)
  if("all" IN_LIST arg_TARGETS)
    list(REMOVE_ITEM arg_TARGETS all)
    list(PREPEND arg_TARGETS cuda opencl vulkan metal)
  endif()
  list(REMOVE_DUPLICATES arg_TARGETS)
  get_target_property(type "${target}" TYPE)
  _sarekc_compiled_suffixes(compiled "${type}" "${arg_TARGETS}" "${arg_EMIT}")
  set(own_files .digest)
  if("_cpu.c" IN_LIST compiled)
    _sarekc_link_cpu(openmp_options "${target}")
    list(APPEND arg_EMIT manifest)
    list(APPEND own_files .options)
  endif()
  list(REMOVE_DUPLICATES arg_EMIT)
  _sarekc_fixed_suffixes(suffixes "${arg_TARGETS}" "${arg_EMIT}")

  set(folder "${target}_sarekc")
  if(DEFINED arg_OUTPUT_DIRECTORY)
    set(folder "${arg_OUTPUT_DIRECTORY}")
  endif()
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)
  string(REGEX REPLACE "/$" "" folder "${folder}")
  # Configurations share one folder and one run of sarekc, unless a generator expression can make their code differ.
  get_property(is_multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  string(REPLACE "$<SEMICOLON>" "" settings "${arg_DEFINES};${arg_INCLUDE_DIRECTORIES};${arg_OPTIONS};${arg_PREFIX}")
  if(is_multi_config AND folder MATCHES "\\$<CONFIG:")
    message(FATAL_ERROR "sarekc_add_kernels: OUTPUT_DIRECTORY may use $<CONFIG>, but not $<CONFIG:...>.")
  elseif(is_multi_config AND settings MATCHES "\\$<" AND NOT folder MATCHES "\\$<CONFIG>")
    string(APPEND folder "/$<CONFIG>")
  endif()

  list(JOIN arg_TARGETS "," targets)
  list(JOIN arg_EMIT "," kinds)
  set(options --target "${targets}" --emit "${kinds}")
  if(arg_OPTIMISE)
    list(APPEND options --optimise)
  endif()
  if(DEFINED arg_TUNING)
    cmake_path(ABSOLUTE_PATH arg_TUNING NORMALIZE)
    list(APPEND options "--tuning=${arg_TUNING}")
  endif()
  if(DEFINED arg_PREFIX)
    list(APPEND options "--prefix=${arg_PREFIX}")
  endif()
  # This list is split after its generator expressions are evaluated, so that each may give any number of arguments.
  foreach(directory IN LISTS arg_INCLUDE_DIRECTORIES)
    _sarekc_include_options(option "${directory}")
    list(APPEND options "${option}")
  endforeach()
  foreach(define IN LISTS arg_DEFINES)
    _sarekc_one_argument(whole "-D${define}")
    if(define MATCHES "^\\$<")
      set(whole "$<$<NOT:$<STREQUAL:${whole},-D>>:${whole}>")
    endif()
    list(APPEND options "${whole}")
  endforeach()
  foreach(option IN LISTS arg_OPTIONS)
    _sarekc_one_argument(whole "${option}")
    if(option MATCHES "^\\$<")
      # A value with a brace holds a record, so its `;` separates fields and not arguments.
      set(whole "$<IF:$<BOOL:$<FILTER:$<1:${option}>,INCLUDE,[{]>>,${whole},$<1:${option}>>")
    endif()
    list(APPEND options "${whole}")
  endforeach()

  # The rules belong to a target of their own, so that they run once however many targets use what they make.
  string(SHA1 call "${folder};${arg_SOURCES}")
  string(SUBSTRING "${call}" 0 8 call)
  set(generator "${target}_sarekc_${call}")
  # An output must keep one stamp however the call is edited, or an old stamp could vouch for another build's text.
  string(SHA1 stages "${folder}")
  string(SUBSTRING "${stages}" 0 12 stages)
  set(stages "${CMAKE_BINARY_DIR}/CMakeFiles/sarekc/${stages}")
  set(configurations any)
  if(is_multi_config AND folder MATCHES "\\$<CONFIG>")
    string(APPEND stages "/$<CONFIG>")
    set(configurations ${CMAKE_CONFIGURATION_TYPES})
  endif()

  # Code that a host must compile counts as a header, unless it is compiled here.
  set(public ${suffixes})
  list(FILTER public INCLUDE REGEX "\\.(h|cu|hip|c)$")
  list(REMOVE_ITEM public "" ${compiled})

  if(".cu" IN_LIST compiled AND arg_PUBLIC_HEADERS AND type STREQUAL "SHARED_LIBRARY"
      AND CMAKE_CUDA_COMPILER_ID STREQUAL "NVIDIA" AND CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 13)
    # The header's launchers name the entry points, which CUDA 13 hides from a library's users by default.
    target_compile_options("${target}" PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-device-entity-has-hidden-visibility=false>")
  endif()

  set(stamps "")
  set(target_byproducts "")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM LAST_ONLY stem)
    _sarekc_claim("${folder}/${stem}" "${source}")
    list(TRANSFORM suffixes PREPEND "${folder}/${stem}" OUTPUT_VARIABLE outputs)
    set(stage "${stages}/${stem}")
    list(TRANSFORM own_files PREPEND "${stage}" OUTPUT_VARIABLE staged)
    # Only Ninja lets a rule leave an OUTPUT untouched. Elsewhere these are byproducts of a target, which CMake then
    # builds before any target or rule that names one.
    set(rule_outputs "")
    if(CMAKE_GENERATOR MATCHES "Ninja")
      set(rule_outputs ${outputs} ${staged})
    else()
      list(APPEND target_byproducts ${outputs} ${staged})
    endif()

    set(command "${Sarekc_COMMAND};build;${source};${options};--out-dir=${stage}.files;--depfile=${stage}.rules")
    # Installing another sarekc renews the second of these.
    set(inputs "${source}" "${CMAKE_CURRENT_FUNCTION_LIST_FILE}" ${arg_TUNING})
    if(NOT configurations STREQUAL "any")
      # One rule cannot serve all configurations: CMake 3.20 takes no generator expression in DEPFILE, and 3.25 crashes
      # on such a rule in a cross-config build. So each has its own rule, and this script has its own options.
      file(GENERATE OUTPUT "${stage}.cmake" CONTENT
        "set(command [====[${command}]====])\nexecute_process(COMMAND \${command} COMMAND_ERROR_IS_FATAL ANY)\n")
      set(command "${CMAKE_COMMAND};-P;${stage}.cmake")
      list(APPEND inputs "${stage}.cmake")
    endif()
    foreach(configuration IN LISTS configurations)
      _sarekc_add_rules("${configuration}")
    endforeach()
    list(APPEND stamps "${stage}.complete")
    _sarekc_relink_on_change("${target}" "${stage}.digest" "${configurations}")

    foreach(suffix IN LISTS compiled)
      target_sources("${target}" PRIVATE "${folder}/${stem}${suffix}")
    endforeach()
    if(arg_PUBLIC_HEADERS)
      list(TRANSFORM public PREPEND "${folder}/${stem}" OUTPUT_VARIABLE headers)
      set_property(TARGET "${target}" APPEND PROPERTY PUBLIC_HEADER ${headers})
    endif()
  endforeach()
  # Nothing builds an INTERFACE library that has no user in the project, but installing it needs its headers.
  set(all "")
  if(arg_PUBLIC_HEADERS AND type STREQUAL "INTERFACE_LIBRARY")
    set(all ALL)
  endif()
  if(target_byproducts)
    # BYPRODUCTS needs a COMMAND, which may be empty.
    add_custom_target("${generator}" ${all} DEPENDS ${stamps} COMMAND "" BYPRODUCTS ${target_byproducts})
  else()
    add_custom_target("${generator}" ${all} DEPENDS ${stamps})
  endif()
  add_dependencies("${target}" "${generator}")

  if(type STREQUAL "INTERFACE_LIBRARY")
    target_include_directories("${target}" INTERFACE "$<BUILD_INTERFACE:${folder}>")
  elseif(NOT type STREQUAL "UTILITY")
    target_include_directories("${target}" PUBLIC "$<BUILD_INTERFACE:${folder}>")
  endif()
endfunction()

# Adds the two rules that SarekcPublish.cmake describes, for one configuration or for `any`. The source, its paths and
# its command are the variables of sarekc_add_kernels.
function(_sarekc_add_rules configuration)
  if(NOT configuration STREQUAL "any")
    foreach(variable IN ITEMS folder stage command inputs rule_outputs)
      string(REPLACE "$<CONFIG>" "${configuration}" "${variable}" "${${variable}}")
    endforeach()
  endif()
  set(built "${stage}.built")
  set(complete "${stage}.complete")
  # A target runs every rule that has an output in its configuration. A cross-config build runs them all, because this
  # expression is another that crashes CMake 3.25 there.
  if(NOT configuration STREQUAL "any" AND NOT CMAKE_CROSS_CONFIGS)
    foreach(variable IN ITEMS built complete rule_outputs)
      list(TRANSFORM "${variable}" REPLACE ".+" "$<$<CONFIG:${configuration}>:\\0>")
    endforeach()
  endif()
  cmake_path(GET source FILENAME name)
  set(publish "-DSTAGE=${stage}" "-DFOLDER=${folder}"
    "-DCOLLECTED=${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${generator}.dir/compiler_depend.internal"
    -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/SarekcPublish.cmake")
  if("_cpu.c" IN_LIST compiled)
    list(PREPEND publish -DCOMPILES_CPU=TRUE)
    _sarekc_set_cpu_options("${target}" "${folder}/${stem}_cpu.c" "${stage}.options" "${openmp_options}")
  endif()
  add_custom_command(
    OUTPUT "${built}" ${rule_outputs}
    COMMAND "${command}"
    COMMAND "${CMAKE_COMMAND}" -DRULE=built ${publish}
    DEPENDS ${inputs}
    DEPFILE "${stage}.built.d"
    COMMENT "Compiling Sarek ${name}"
    COMMAND_EXPAND_LISTS
    VERBATIM)
  add_custom_command(
    OUTPUT "${complete}"
    COMMAND "${CMAKE_COMMAND}" -DRULE=complete ${publish}
    DEPENDS "${stage}.built"
    DEPFILE "${stage}.complete.d"
    COMMENT "Checking the outputs of ${name}"
    VERBATIM)
  foreach(suffix IN LISTS compiled)
    set_source_files_properties("${folder}/${stem}${suffix}" TARGET_DIRECTORY "${target}" PROPERTIES GENERATED TRUE)
  endforeach()
endfunction()

# What follows STEM in each output that is compiled into a target of this type.
function(_sarekc_compiled_suffixes result type targets kinds)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  set(suffixes "")
  if("source" IN_LIST kinds AND NOT type MATCHES "^(UTILITY|INTERFACE_LIBRARY)$")
    if("cuda" IN_LIST targets AND "CUDA" IN_LIST languages)
      list(APPEND suffixes .cu)
    endif()
    if("hip" IN_LIST targets AND "HIP" IN_LIST languages)
      list(APPEND suffixes .hip)
    endif()
    if("cpu" IN_LIST targets)
      list(APPEND suffixes _cpu.c)
    endif()
  endif()
  set("${result}" "${suffixes}" PARENT_SCOPE)
endfunction()

# Escapes each `;` of an item, whether it is written out or comes from a generator expression.
function(_sarekc_one_argument result item)
  set(semicolon "\\$<SEMICOLON>")
  if(item MATCHES "\\$<")
    # Inside $<1:...>, a comma is only a comma.
    set(item "$<JOIN:$<1:${item}>,${semicolon}>")
  else()
    string(REPLACE ";" "${semicolon}" item "${item}")
  endif()
  set("${result}" "${item}" PARENT_SCOPE)
endfunction()

# An -I for each folder that an item gives. A relative one starts at the current source folder.
function(_sarekc_include_options result item)
  if(item MATCHES "^\\$<")
    # Only its value shows whether a folder is relative, and $<PATH:...> takes no list before CMake 3.27.
    set(root "^([/\\\\]|[A-Za-z]:)")
    set(absolute "$<FILTER:$<1:${item}>,INCLUDE,${root}>")
    set(relative "$<FILTER:$<1:${item}>,EXCLUDE,${root}>")
    string(REPLACE ">" "$<ANGLE-R>" here "${CMAKE_CURRENT_SOURCE_DIR}/")
    set(options
      "$<$<NOT:$<STREQUAL:${absolute},>>:-I$<JOIN:${absolute},;-I>>"
      "$<$<NOT:$<STREQUAL:${relative},>>:-I${here}$<JOIN:${relative},;-I${here}>>")
  else()
    cmake_path(ABSOLUTE_PATH item NORMALIZE)
    _sarekc_one_argument(options "-I${item}")
  endif()
  set("${result}" "${options}" PARENT_SCOPE)
endfunction()

# What follows STEM in each output whose name does not depend on the kernels: all but .comp, .spv and .wgsl.
function(_sarekc_fixed_suffixes result targets kinds)
  set(source_cuda .cu)
  set(source_opencl .cl)
  set(source_vulkan "")
  set(source_metal .metal)
  set(source_cpu _cpu.c)
  set(source_hip .hip)
  set(source_wgsl "")
  set(suffixes "")
  foreach(target IN LISTS targets)
    if(NOT target MATCHES "^(cuda|opencl|vulkan|metal|cpu|hip|wgsl)$")
      message(FATAL_ERROR "sarekc_add_kernels: "
        "TARGETS takes cuda, opencl, vulkan, metal, all, cpu, hip or wgsl, not `${target}`.")
    endif()
    if("source" IN_LIST kinds)
      list(APPEND suffixes ${source_${target}})
    endif()
    if("embed" IN_LIST kinds)
      list(APPEND suffixes "_${target}.h")
    endif()
    if("launcher" IN_LIST kinds AND target MATCHES "^(vulkan|cpu|hip)$")
      list(APPEND suffixes "_${target}_launcher.h")
    endif()
  endforeach()
  foreach(kind IN LISTS kinds)
    if(kind STREQUAL "header")
      list(APPEND suffixes .h)
    elseif(kind STREQUAL "manifest")
      list(APPEND suffixes .json)
    elseif(kind MATCHES "^(ptx|ast|ir)$")
      list(APPEND suffixes ".${kind}")
    elseif(NOT kind MATCHES "^(source|embed|launcher|spirv)$")
      message(FATAL_ERROR "sarekc_add_kernels: "
        "EMIT takes source, header, embed, launcher, manifest, spirv, ptx, ast or ir, not `${kind}`.")
    endif()
  endforeach()
  set("${result}" "${suffixes}" PARENT_SCOPE)
endfunction()

# Two rules that wrote the same files would race.
function(_sarekc_claim outputs source)
  get_property(owner GLOBAL PROPERTY "_sarekc_owner ${outputs}")
  if(owner)
    message(FATAL_ERROR
      "sarekc_add_kernels: ${owner} and ${source} would both write ${outputs}.*; give one another OUTPUT_DIRECTORY.")
  endif()
  set_property(GLOBAL PROPERTY "_sarekc_owner ${outputs}" "${source}")
endfunction()
