/* Notes what a launcher that is included later does. `trace` has D for a dispatch, F for a fill and | for a barrier. */
#include <string.h>
#include <vulkan/vulkan.h>

static char trace[1 << 16];
static struct { int commands, sets, pools, allocations, pipelines; } noted;

static inline void note(char letter) {
    noted.commands++;
    if (letter && strlen(trace) + 1 < sizeof trace) strncat(trace, (char[]){letter, 0}, 2);
}

#define vkCmdDispatch(...) (note('D'), vkCmdDispatch(__VA_ARGS__))
#define vkCmdFillBuffer(...) (note('F'), vkCmdFillBuffer(__VA_ARGS__))
#define vkCmdPipelineBarrier(...) (note('|'), vkCmdPipelineBarrier(__VA_ARGS__))
#define vkCmdBindPipeline(...) (note(0), vkCmdBindPipeline(__VA_ARGS__))
#define vkCmdBindDescriptorSets(...) (note(0), vkCmdBindDescriptorSets(__VA_ARGS__))
#define vkCmdPushConstants(...) (note(0), vkCmdPushConstants(__VA_ARGS__))
#define vkAllocateDescriptorSets(...) (noted.sets++, vkAllocateDescriptorSets(__VA_ARGS__))
#define vkCreateDescriptorPool(...) (noted.pools++, vkCreateDescriptorPool(__VA_ARGS__))
#define vkAllocateMemory(...) (noted.allocations++, vkAllocateMemory(__VA_ARGS__))
#define vkCreateComputePipelines(...) (noted.pipelines++, vkCreateComputePipelines(__VA_ARGS__))
