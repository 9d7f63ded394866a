"""Records a call's commands into command buffers of a bounded size, and submits them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sarekc.runtime.loops import Repeat, Rounds, Steps, chunk_of

Recorder = Callable[[Any], None]
"""A function that records commands into a command buffer."""

_MOST_RECORDED = 1024


class Commands:
    """The queue of a device. Each command is followed by a barrier. Only one thread may use it at a time."""

    def __init__(self, vk: Any, device: Any, queue_family: int) -> None:
        self._vk, self._device = vk, device
        self._queue = vk.vkGetDeviceQueue(device, queue_family, 0)
        self._pool = vk.vkCreateCommandPool(device, vk.VkCommandPoolCreateInfo(queueFamilyIndex=queue_family), None)
        writes = vk.VK_ACCESS_SHADER_WRITE_BIT | vk.VK_ACCESS_TRANSFER_WRITE_BIT
        reads = vk.VK_ACCESS_SHADER_READ_BIT | vk.VK_ACCESS_TRANSFER_READ_BIT | vk.VK_ACCESS_HOST_READ_BIT
        self._memory_barrier = vk.VkMemoryBarrier(srcAccessMask=writes, dstAccessMask=reads | writes)

    def run(self, steps: Steps[Recorder]) -> None:
        """Returns when all the steps are done."""
        pending: list[Recorder] = []
        self._add(steps, pending)
        self._flush(pending)

    def barrier(self, commands: Any) -> None:
        """Makes all writes so far visible to later commands, in this submission or the next, and to the host."""
        vk = self._vk
        stages = vk.VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | vk.VK_PIPELINE_STAGE_TRANSFER_BIT
        later = stages | vk.VK_PIPELINE_STAGE_HOST_BIT
        vk.vkCmdPipelineBarrier(commands, stages, later, 0, 1, self._memory_barrier, 0, None, 0, None)

    def _add(self, steps: Steps[Recorder], pending: list[Recorder]) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                self._add_repeat(step, pending)
            elif isinstance(step, Rounds):
                for body in step.rounds():
                    self._add(body, pending)
            else:
                pending.append(step)
                if len(pending) == _MOST_RECORDED:
                    self._flush(pending)

    def _add_repeat(self, loop: Repeat[Recorder], pending: list[Recorder]) -> None:
        """Recording through the Python binding is slow, so a long loop submits one buffer many times."""
        left = loop.count
        if chunk := chunk_of(loop.body, left):
            commands, rounds = chunk
            if left >= 2 * rounds:
                self._flush(pending)
                self._submit(commands * rounds, left // rounds)
                left %= rounds
        for _ in range(left):
            self._add(loop.body, pending)

    def _flush(self, pending: list[Recorder]) -> None:
        if pending:
            self._submit(pending, 1)
            pending.clear()

    def _submit(self, recorders: Sequence[Recorder], times: int) -> None:
        vk = self._vk
        with self._buffer() as commands:
            flags = vk.VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT if times == 1 else 0
            vk.vkBeginCommandBuffer(commands, vk.VkCommandBufferBeginInfo(flags=flags))
            for record in recorders:
                record(commands)
                self.barrier(commands)
            vk.vkEndCommandBuffer(commands)
            submission = vk.VkSubmitInfo(pCommandBuffers=[commands])
            for _ in range(times):
                try:
                    vk.vkQueueSubmit(self._queue, 1, submission, vk.VK_NULL_HANDLE)
                finally:
                    vk.vkQueueWaitIdle(self._queue)

    @contextmanager
    def _buffer(self) -> Iterator[Any]:
        vk = self._vk
        request = vk.VkCommandBufferAllocateInfo(commandPool=self._pool, commandBufferCount=1)
        commands = vk.vkAllocateCommandBuffers(self._device, request)[0]
        try:
            yield commands
        finally:
            vk.vkFreeCommandBuffers(self._device, self._pool, 1, [commands])
