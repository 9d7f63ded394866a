# Runs after each `sarekc build`, which has written NOTES.rules.
#
# Vulkan's files are named after kernels, so the build system cannot know them in advance. This deletes those of kernels
# that are gone, and restates the dependencies as those of NOTES.stamp, because Ninja refuses an undeclared output.
cmake_policy(VERSION 3.20...3.25)

string(REGEX REPLACE "([ #])" "\\\\\\1" escaped_notes "${NOTES}")
string(REPLACE "$" "$$" escaped_notes "${escaped_notes}")

# CMake 3.22 cannot read a rule without inputs. Those after the first rule are such, and CMake has no need of them.
file(READ "${NOTES}.rules" rules)
string(REGEX REPLACE "\n\n.*" "\n" rule "${rules}")
string(FIND "${rule}" ": " colon)
if(colon GREATER 0)
  string(SUBSTRING "${rule}" 0 ${colon} outputs)
  string(SUBSTRING "${rule}" ${colon} -1 inputs)
else()
  set(outputs "")
  set(inputs ": ${escaped_notes}.rules\n")
endif()
file(WRITE "${NOTES}.d" "${escaped_notes}.stamp${inputs}")

string(REPLACE "$$" "$" outputs "${outputs}")
string(REGEX REPLACE "(['\"])" "\\\\\\1" outputs "${outputs}")
separate_arguments(outputs UNIX_COMMAND "${outputs}")
list(TRANSFORM outputs REPLACE "^.*/" "")
if(EXISTS "${NOTES}.outputs")
  get_filename_component(folder "${NOTES}" DIRECTORY) # cmake_path of CMake 3.22 gets a hidden file wrong.
  file(READ "${NOTES}.outputs" earlier)
  foreach(name IN LISTS earlier)
    if(NOT name IN_LIST outputs)
      file(REMOVE "${folder}/${name}")
    endif()
  endforeach()
endif()
file(WRITE "${NOTES}.outputs" "${outputs}")

# CMake's Makefiles add each new depfile to the dependencies already COLLECTED, and never drop one. A deleted import
# would then rebuild its former users for ever. Without this file they are read afresh.
file(REMOVE "${COLLECTED}")
file(TOUCH "${NOTES}.stamp")
