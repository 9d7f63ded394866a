# Runs after each `sarekc build`, which has written NOTES.rules.
#
# Vulkan's files are named after kernels, so the build system cannot know them in advance. This deletes those of kernels
# that are gone, and restates the dependencies as those of NOTES.stamp, because Ninja refuses an undeclared output.
cmake_policy(VERSION 3.20...3.25)

file(READ "${NOTES}.rules" rules)
string(FIND "${rules}" ": " colon)
set(outputs "")
set(inputs "\n")
if(colon GREATER 0)
  string(SUBSTRING "${rules}" 0 ${colon} outputs)
  math(EXPR colon "${colon} + 1")
  string(SUBSTRING "${rules}" ${colon} -1 inputs)
endif()

string(REPLACE "$$" "$" outputs "${outputs}")
string(REGEX REPLACE "(['\"])" "\\\\\\1" outputs "${outputs}")
separate_arguments(outputs UNIX_COMMAND "${outputs}")
list(TRANSFORM outputs REPLACE "^.*/" "")
if(EXISTS "${NOTES}.outputs")
  cmake_path(GET NOTES PARENT_PATH folder)
  file(READ "${NOTES}.outputs" earlier)
  foreach(name IN LISTS earlier)
    if(NOT name IN_LIST outputs)
      file(REMOVE "${folder}/${name}")
    endif()
  endforeach()
endif()
file(WRITE "${NOTES}.outputs" "${outputs}")

string(REGEX REPLACE "([ #])" "\\\\\\1" stamp "${NOTES}.stamp")
string(REPLACE "$" "$$" stamp "${stamp}")
file(WRITE "${NOTES}.d" "${stamp}:${inputs}")

# CMake's Makefiles add each new depfile to the dependencies already COLLECTED, and never drop one. A deleted import
# would then rebuild its former users for ever. Without this file they are read afresh.
file(REMOVE "${COLLECTED}")
file(TOUCH "${NOTES}.stamp")
