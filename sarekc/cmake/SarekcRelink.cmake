# A target is linked again whenever one of its outputs changes, even if none of its sources includes that output. That
# reruns its POST_BUILD commands and the rules that depend on it, which is how a project ships .spv files.

# The digest is a file that changes only when the contents of an output do.
function(_sarekc_relink_on_change target digest configurations)
  get_target_property(type "${target}" TYPE)
  if(type MATCHES "_LIBRARY$")
    set_property(TARGET "${target}" APPEND PROPERTY INTERFACE_LINK_DEPENDS "$<BUILD_INTERFACE:${digest}>")
  endif()
  if(type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
    set_property(TARGET "${target}" APPEND PROPERTY LINK_DEPENDS "${digest}")
  elseif(type STREQUAL "STATIC_LIBRARY")
    # An object library gets no such object, since its users may count on the list in $<TARGET_OBJECTS>.
    # The target may get more sources later. EVAL expands the arguments now, which DEFER alone would not.
    cmake_language(EVAL CODE "cmake_language(DEFER DIRECTORY [====[${CMAKE_SOURCE_DIR}]====]
      CALL _sarekc_add_digest_source [====[${target}]====] [====[${digest}]====] [====[${configurations}]====])")
  endif()
endfunction()

# An archive ignores LINK_DEPENDS, so it gets an empty object whose source includes the digest.
function(_sarekc_add_digest_source target digest configurations)
  _sarekc_source_extension(extension "${target}")
  if(NOT extension)
    return()
  endif()
  cmake_path(GET digest FILENAME name)
  foreach(configuration IN LISTS configurations)
    string(REPLACE "$<CONFIG>" "${configuration}" source "${digest}.${extension}")
    # ISO C forbids a file without a declaration.
    file(CONFIGURE OUTPUT "${source}" CONTENT "#include \"@name@\"\ntypedef int sarekc_digest;\n" @ONLY)
    set_source_files_properties("${source}" TARGET_DIRECTORY "${target}"
      PROPERTIES SKIP_PRECOMPILE_HEADERS TRUE SKIP_UNITY_BUILD_INCLUSION TRUE)
  endforeach()
  target_sources("${target}" PRIVATE "${digest}.${extension}")
endfunction()

# Prefers a language that the target already uses, because its options may suit no other, and because another language
# could change the linker of its users.
function(_sarekc_source_extension result target)
  get_target_property(sources "${target}" SOURCES)
  get_target_property(directory "${target}" SOURCE_DIR)
  set(languages C CXX CUDA HIP)
  set(extensions c cpp cu hip)
  set(patterns c "C|cc|cpp|cxx" cu hip)
  set(used "")
  set(enabled "")
  foreach(language extension pattern IN ZIP_LISTS languages extensions patterns)
    get_directory_property(is_enabled DIRECTORY "${directory}" DEFINITION "CMAKE_${language}_COMPILER_LOADED")
    if(is_enabled AND sources MATCHES "\\.(${pattern})>*(;|$)")
      list(APPEND used "${extension}")
    elseif(is_enabled)
      list(APPEND enabled "${extension}")
    endif()
  endforeach()
  set(candidates ${used} ${enabled})
  list(POP_FRONT candidates first)
  set("${result}" "${first}" PARENT_SCOPE)
endfunction()
