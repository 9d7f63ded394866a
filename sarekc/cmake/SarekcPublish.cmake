# Copies one source's outputs from STAGE.files, where sarekc wrote them, to the FOLDER that their users read. Then it
# renews the stamp STAGE.RULE, and writes that stamp's depfile. There are two rules:
#
#   built     Runs after sarekc, and depends on the source and its imports. It copies only the outputs that changed, so
#             that the users of the others are not compiled again. STAGE.digest changes if any output does.
#   complete  Depends on the outputs, and puts back any that was deleted. The build system cannot do that alone, because
#             Makefiles ignore a missing byproduct, and Vulkan's files have names that are not known in advance.
cmake_policy(VERSION 3.20...3.25)

function(escape_for_depfile result path)
  string(REGEX REPLACE "([ #])" "\\\\\\1" path "${path}")
  string(REPLACE "$" "$$" path "${path}")
  set("${result}" "${path}" PARENT_SCOPE)
endfunction()

# The first rule of sarekc's depfile names the outputs and the inputs. The file is empty if there is no output.
file(READ "${STAGE}.rules" rules)
string(REGEX REPLACE "\n\n.*" "\n" rule "${rules}")
string(FIND "${rule}" ": " colon)
set(names "")
set(needs "")
if(colon GREATER 0)
  string(SUBSTRING "${rule}" 0 ${colon} names)
  string(REPLACE "$$" "$" names "${names}")
  string(REGEX REPLACE "(['\"])" "\\\\\\1" names "${names}")
  separate_arguments(names UNIX_COMMAND "${names}")
  list(TRANSFORM names REPLACE "^.*/" "")
  if(RULE STREQUAL "built")
    math(EXPR start "${colon} + 1")
    string(SUBSTRING "${rule}" ${start} -1 needs)
  endif()
endif()

set(hashes "")
foreach(name IN LISTS names)
  if(RULE STREQUAL "built" OR NOT EXISTS "${FOLDER}/${name}")
    # This leaves a file alone if it has the same contents.
    configure_file("${STAGE}.files/${name}" "${FOLDER}/${name}" COPYONLY)
  endif()
  if(RULE STREQUAL "complete")
    escape_for_depfile(path "${FOLDER}/${name}")
    string(APPEND needs " ${path}")
  else()
    file(SHA1 "${STAGE}.files/${name}" hash)
    list(APPEND hashes "${name}" "${hash}")
  endif()
endforeach()
if(RULE STREQUAL "built")
  # It is a comment, because a static library compiles it. This too leaves the file alone if it has the same contents.
  string(SHA1 digest "${hashes}")
  file(CONFIGURE OUTPUT "${STAGE}.digest" CONTENT "/* ${digest} */\n")
endif()

# Vulkan's files are named after kernels, so those of kernels that are gone must be deleted. The list is kept with the
# files, because `cmake --fresh` deletes the stage.
get_filename_component(stem "${STAGE}" NAME)
set(listing "${FOLDER}/.${stem}.outputs")
if(EXISTS "${listing}")
  file(READ "${listing}" earlier)
  foreach(name IN LISTS earlier)
    if(NOT name IN_LIST names)
      file(REMOVE "${FOLDER}/${name}" "${STAGE}.files/${name}")
    endif()
  endforeach()
endif()
file(WRITE "${listing}" "${names}")

# CMake 3.22 cannot read a rule without inputs.
if(needs STREQUAL "")
  escape_for_depfile(needs "${STAGE}.rules")
endif()
escape_for_depfile(stamp "${STAGE}.${RULE}")
string(STRIP "${needs}" needs)
file(WRITE "${STAGE}.${RULE}.d" "${stamp}: ${needs}\n")

# CMake's Makefiles add each new depfile to the dependencies already COLLECTED, and never drop one. A deleted import
# would then rebuild its former users for ever. Without this file they are read afresh.
file(REMOVE "${COLLECTED}")
file(TOUCH "${STAGE}.${RULE}")
