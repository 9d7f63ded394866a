// The browser's half of chromium.py: the body of a function that returns the server of its requests.

const adapter = await navigator.gpu.requestAdapter();
const limits = {};
for (const name in adapter.limits) limits[name] = adapter.limits[name];
const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"], requiredLimits: limits });
const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
const objects = new Map();

function dispatch(encoder, { pipeline, buffers, block, grid }, owned) {
  const bound = buffers.map((number) => objects.get(number));
  if (block) {
    const bytes = Uint8Array.fromBase64(block);
    const buffer = device.createBuffer({ size: bytes.length, usage: UNIFORM | COPY_DST });
    device.queue.writeBuffer(buffer, 0, bytes);
    bound.push(buffer);
    owned.push(buffer);
  }
  const pass = encoder.beginComputePass();
  pass.setPipeline(objects.get(pipeline));
  if (bound.length) {
    const entries = bound.map((buffer, binding) => ({ binding, resource: { buffer } }));
    pass.setBindGroup(0, device.createBindGroup({ layout: objects.get(pipeline).getBindGroupLayout(0), entries }));
  }
  pass.dispatchWorkgroups(...grid);
  pass.end();
}

const methods = {
  describe: () => [limits, adapter.info.subgroupMinSize],
  reserve: (number, size) => objects.set(number, device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST })),
  write: (number, start, data) => device.queue.writeBuffer(objects.get(number), start, Uint8Array.fromBase64(data)),

  free(number) {
    objects.get(number)?.destroy();
    objects.delete(number);
  },

  async module(number, code) {
    device.pushErrorScope("validation");
    objects.set(number, device.createShaderModule({ code }));
    await device.popErrorScope();
    return (await objects.get(number).getCompilationInfo()).messages.length;
  },

  async pipeline(number, module, entryPoint, constants) {
    const compute = { module: objects.get(module), entryPoint, constants };
    objects.set(number, await device.createComputePipelineAsync({ layout: "auto", compute }));
  },

  async read(number, start, size) {
    const copy = device.createBuffer({ size, usage: COPY_DST | MAP_READ });
    const encoder = device.createCommandEncoder();
    encoder.copyBufferToBuffer(objects.get(number), start, copy, 0, size);
    device.queue.submit([encoder.finish()]);
    await copy.mapAsync(GPUMapMode.READ);
    const text = new Uint8Array(copy.getMappedRange()).toBase64();
    copy.destroy();
    return text;
  },

  async submit(commands) {
    const encoder = device.createCommandEncoder();
    const owned = [];
    for (const command of commands) {
      if ("clear" in command) encoder.clearBuffer(objects.get(command.clear), 0, command.size);
      else dispatch(encoder, command, owned);
    }
    device.queue.submit([encoder.finish()]);
    await device.queue.onSubmittedWorkDone();
    for (const buffer of owned) buffer.destroy();
  },
};

let loss;
device.lost.then(({ message }) => (loss = message));

return async (requests) => {
  let result, problem;
  device.pushErrorScope("validation");
  try {
    for (const [method, ...values] of requests) result = await methods[method](...values);
  } catch (thrown) {
    problem = thrown;
  }
  problem = (await device.popErrorScope()) ?? problem;
  if (loss) throw `the device was lost: ${loss}`;
  if (problem) throw problem.message;
  return result;
};
