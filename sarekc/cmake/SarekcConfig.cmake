# find_package(Sarekc) defines
#
#   sarekc_add_kernels(<target> SOURCES <file>... TARGETS <cuda|opencl|vulkan|metal|all>...
#                      [EMIT <kind>...] [DEFINES <name>=<value>...] [INCLUDE_DIRECTORIES <dir>...]
#                      [OPTIMISE] [TUNING <file>] [PREFIX <text>] [OPTIONS <option>...] [OUTPUT_DIRECTORY <dir>])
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

function(sarekc_add_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "OPTIMISE" "PREFIX;TUNING;OUTPUT_DIRECTORY"
    "SOURCES;TARGETS;EMIT;DEFINES;INCLUDE_DIRECTORIES;OPTIONS")
  if(NOT TARGET "${target}")
    message(FATAL_ERROR "sarekc_add_kernels: `${target}` is not a target; define it first.")
  elseif(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "sarekc_add_kernels: expected a keyword such as SOURCES before `${arg_UNPARSED_ARGUMENTS}`.")
  elseif(NOT arg_SOURCES OR NOT arg_TARGETS)
    message(FATAL_ERROR "sarekc_add_kernels: SOURCES and TARGETS are both needed.")
  endif()
  if(NOT arg_EMIT)
    set(arg_EMIT source header embed)
  endif()
  list(TRANSFORM arg_TARGETS REPLACE "^glsl$" vulkan)
  if("all" IN_LIST arg_TARGETS)
    set(arg_TARGETS cuda opencl vulkan metal)
  endif()
  list(REMOVE_DUPLICATES arg_TARGETS)
  list(REMOVE_DUPLICATES arg_EMIT)
  _sarekc_fixed_suffixes(suffixes "${arg_TARGETS}" "${arg_EMIT}")

  set(folder "${target}_sarekc")
  if(DEFINED arg_OUTPUT_DIRECTORY)
    set(folder "${arg_OUTPUT_DIRECTORY}")
  endif()
  cmake_path(ABSOLUTE_PATH folder BASE_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}" NORMALIZE)
  string(REGEX REPLACE "/$" "" folder "${folder}")

  list(JOIN arg_TARGETS "," targets)
  list(JOIN arg_EMIT "," kinds)
  set(options --target "${targets}" --emit "${kinds}" --out-dir "${folder}")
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
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  get_target_property(type "${target}" TYPE)
  set(stamps "")
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    cmake_path(GET source STEM LAST_ONLY stem)
    cmake_path(GET source FILENAME name)
    _sarekc_claim("${folder}/${stem}" "${source}")
    list(TRANSFORM suffixes PREPEND "${folder}/${stem}" OUTPUT_VARIABLE outputs)
    set(notes "${folder}/.${stem}")
    add_custom_command(
      OUTPUT "${notes}.stamp" ${outputs}
      COMMAND ${Sarekc_COMMAND} build "${source}" "${options}" --depfile "${notes}.rules"
      COMMAND "${CMAKE_COMMAND}" "-DNOTES=${notes}"
              "-DCOLLECTED=${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${generator}.dir/compiler_depend.internal"
              -P "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/SarekcFinish.cmake"
      # Installing another sarekc renews the second of these.
      DEPENDS "${source}" "${CMAKE_CURRENT_FUNCTION_LIST_FILE}" ${arg_TUNING}
      DEPFILE "${notes}.d"
      COMMENT "Compiling Sarek ${name}"
      COMMAND_EXPAND_LISTS
      VERBATIM)
    list(APPEND stamps "${notes}.stamp")
    if(".cu" IN_LIST suffixes AND "CUDA" IN_LIST languages AND NOT type MATCHES "^(UTILITY|INTERFACE_LIBRARY)$")
      target_sources("${target}" PRIVATE "${folder}/${stem}.cu")
      set_source_files_properties("${folder}/${stem}.cu" TARGET_DIRECTORY "${target}" PROPERTIES GENERATED TRUE)
    endif()
  endforeach()
  add_custom_target("${generator}" DEPENDS ${stamps})
  add_dependencies("${target}" "${generator}")

  if(type STREQUAL "INTERFACE_LIBRARY")
    target_include_directories("${target}" INTERFACE "$<BUILD_INTERFACE:${folder}>")
  elseif(NOT type STREQUAL "UTILITY")
    target_include_directories("${target}" PUBLIC "$<BUILD_INTERFACE:${folder}>")
  endif()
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

# What follows STEM in each output whose name does not depend on the kernels: all but .comp and .spv.
function(_sarekc_fixed_suffixes result targets kinds)
  set(source_cuda .cu)
  set(source_opencl .cl)
  set(source_vulkan "")
  set(source_metal .metal)
  set(suffixes "")
  foreach(target IN LISTS targets)
    if(NOT target MATCHES "^(cuda|opencl|vulkan|metal)$")
      message(FATAL_ERROR "sarekc_add_kernels: TARGETS takes cuda, opencl, vulkan, metal or all, not `${target}`.")
    endif()
    if("source" IN_LIST kinds)
      list(APPEND suffixes ${source_${target}})
    endif()
    if("embed" IN_LIST kinds)
      list(APPEND suffixes "_${target}.h")
    endif()
  endforeach()
  foreach(kind IN LISTS kinds)
    if(kind STREQUAL "header")
      list(APPEND suffixes .h)
    elseif(kind STREQUAL "manifest")
      list(APPEND suffixes .json)
    elseif(kind MATCHES "^(ptx|ast|ir)$")
      list(APPEND suffixes ".${kind}")
    elseif(NOT kind MATCHES "^(source|embed|spirv)$")
      message(FATAL_ERROR
        "sarekc_add_kernels: EMIT takes source, header, embed, manifest, spirv, ptx, ast or ir, not `${kind}`.")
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
