// Launches any kernel or pipeline that sarekc has built for WebGPU, from its manifest. docs/web.md is the manual.
//
//   const program = await load("build/add.json");
//   const x = program.vector("float32", [1, 2, 3]);
//   await program.run("scale", { x, gain: 2 });
//   console.log(await x.read());

import { LaunchError } from "./formulas.js";
import { INT32_MAX, Planner, isEmpty } from "./plan.js";
import { Types } from "./values.js";

export { LaunchError };

const MOST_SUBMITTED = 1024;
const EMULATED_WARPS = /^[ \t]*\/\/ BEGIN emulated warps.*?^[ \t]*\/\* END emulated warps/gms;
const ENABLE_SUBGROUPS = "enable subgroups;";

const roundUp = (size, unit) => unit * Math.ceil(size / unit);
const isSize = (n) => Number.isInteger(n) && n >= 0 && n <= INT32_MAX;

/** Opens the best GPU, with subgroups if it has them, and with its own limits in place of WebGPU's lower defaults. */
export async function openDevice() {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("this browser has no WebGPU, or the page is not on HTTPS or localhost");
  const requiredLimits = {};
  for (const name in adapter.limits) requiredLimits[name] = adapter.limits[name];
  const requiredFeatures = adapter.features.has("subgroups") ? ["subgroups"] : [];
  return adapter.requestDevice({ requiredFeatures, requiredLimits });
}

/** Fetches a manifest. Each shader is fetched from beside it when it is first needed. */
export async function load(url, { device, subgroups } = {}) {
  const base = new URL(url, globalThis.document?.baseURI ?? globalThis.location?.href);
  const manifest = JSON.parse(await fetchText(base));
  const shader = (file) => fetchText(new URL(encodeURIComponent(file), base));
  return new Program(device ?? (await openDevice()), manifest, shader, { subgroups });
}

async function fetchText(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(`cannot fetch ${url}: status ${response.status}`);
  return response.text();
}

// Calls, reads and writes take effect in the order in which they were made, even if one must wait for a compilation.
const lastWork = new WeakMap();

function inTurn(device, work) {
  const done = (lastWork.get(device) ?? Promise.resolve()).then(() => checked(device, work));
  lastWork.set(device, done.catch(() => {}));
  return done;
}

/** WebGPU reports most errors only on request. */
async function checked(device, work) {
  device.pushErrorScope("out-of-memory");
  device.pushErrorScope("validation");
  const [outcome] = await Promise.allSettled([(async () => work())()]);
  const [invalid, exhausted] = await Promise.all([device.popErrorScope(), device.popErrorScope()]);
  if (exhausted ?? invalid) throw new Error((exhausted ?? invalid).message);
  if (outcome.status === "rejected") throw outcome.reason;
  return outcome.value;
}

function checkSize({ limits }, size) {
  const most = Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize);
  if (size > most) throw new LaunchError(`a vector of ${size} bytes is too long: the device allows ${most}`);
}

function allocate(device, size) {
  const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  return device.createBuffer({ size: roundUp(size || 1, 4), usage: STORAGE | COPY_SRC | COPY_DST });
}

/** A vector or a tensor on the device. `buffer` is its GPUBuffer, in which it starts `offset` elements in. */
class Memory {
  #device;
  #types;
  #isPart = false;

  constructor(device, types, element, buffer, shape, strides, offset) {
    [this.#device, this.#types] = [device, types];
    Object.assign(this, { element, buffer, shape, strides, offset });
  }

  get length() {
    return this.shape.reduce((a, b) => a * b);
  }

  /** The `count` positions of a tensor's axis that start at `first`. It shares this tensor's buffer. */
  narrow(axis, first, count) {
    if (this.shape.length < 2 || !isSize(first) || !isSize(count) || !(first + count <= this.shape[axis])) {
      throw new LaunchError(`a tensor of ${this.shape.join(" x ")} has no ${count} from ${first} along axis ${axis}`);
    }
    const offset = count ? this.offset + first * (this.strides[axis] ?? 1) : 0;
    const shape = this.shape.with(axis, count);
    const part = new Memory(this.#device, this.#types, this.element, this.buffer, shape, this.strides, offset);
    part.#isPart = true;
    return part;
  }

  #wholeSize() {
    if (this.#isPart) throw new LaunchError("a part of a tensor cannot be read or written: use the whole");
    return this.length * this.#types.layout(this.element).size;
  }

  write(elements) {
    const [given, size] = [this.#types.encode(elements, this.element), this.#wholeSize()];
    if (given.length !== size) throw new LaunchError(`expected ${this.length} elements of ${this.element}`);
    const bytes = new Uint8Array(this.buffer.size);
    bytes.set(given);
    return inTurn(this.#device, () => this.#device.queue.writeBuffer(this.buffer, 0, bytes));
  }

  async read() {
    return this.#types.decode(await this.bytes(), this.element, this.length);
  }

  /** Gives the elements as an ArrayBuffer, in C's layout. */
  async bytes() {
    const [device, size] = [this.#device, this.#wholeSize()];
    const copy = await inTurn(device, () => {
      const usage = GPUBufferUsage.COPY_DST | GPUBufferUsage.MAP_READ;
      const [copy, encoder] = [device.createBuffer({ size: this.buffer.size, usage }), device.createCommandEncoder()];
      encoder.copyBufferToBuffer(this.buffer, 0, copy, 0, copy.size);
      device.queue.submit([encoder.finish()]);
      return copy;
    });
    await copy.mapAsync(GPUMapMode.READ);
    const bytes = copy.getMappedRange().slice(0, size);
    copy.destroy();
    return bytes;
  }

  destroy() {
    return inTurn(this.#device, () => this.buffer.destroy());
  }
}

export class Program {
  #routines;
  #types;
  #planner;
  #shader;
  #pipelines = new Map();

  /** `shader` gives the text of the file that it is asked for, or a promise of it. */
  constructor(device, manifest, shader, { subgroups = true } = {}) {
    if (![1, 2].includes(manifest.version)) throw new Error(`a manifest of version ${manifest.version} is too new`);
    if (manifest.kernels.some(({ targets }) => !targets.wgsl)) throw new Error("build with `--target wgsl`");
    const { subgroupMinSize, subgroupMaxSize } = device.adapterInfo ?? {};
    const hasSubgroups = subgroups && device.features.has("subgroups") && subgroupMinSize === subgroupMaxSize;
    this.device = device;
    this.subgroupSize = hasSubgroups ? subgroupMinSize : undefined;
    this.#routines = new Map([...manifest.kernels, ...manifest.pipelines].map((each) => [each.name, each]));
    this.#types = new Types(manifest.types);
    this.#planner = new Planner(manifest, this.#types, device.limits, this.subgroupSize);
    this.#shader = shader;
  }

  /** `contents` is the elements, or a number of zeroed ones. */
  vector(element, contents) {
    if (typeof contents === "number") return this.tensor(element, [contents]);
    return this.tensor(element, [contents.length ?? contents.byteLength / this.#types.layout(element).size], contents);
  }

  /** `elements` are in row-major order, and are zeros if they are left out. */
  tensor(element, shape, elements) {
    const strides = shape.map((_, axis) => shape.slice(axis).reduce((a, b) => a * b));
    if (![...shape, ...strides].every(isSize)) throw new LaunchError(`${shape.join(" x ")} is not a valid shape`);
    const size = strides.shift() * this.#types.layout(element).size;
    checkSize(this.device, size);
    const memory = new Memory(this.device, this.#types, element, allocate(this.device, size), [...shape], strides, 0);
    if (elements) memory.write(elements);
    return memory;
  }

  /**
   * Calls a kernel or a pipeline with its arguments by name. A kernel also takes a `grid` and a `block`. The promise
   * resolves once the work is submitted, to the names of the entries that it uses. A refused call runs nothing.
   */
  async run(name, args, { grid, block } = {}) {
    const routine = this.#routines.get(name);
    if (!routine) throw new LaunchError(`there is no \`${name}\`; there are ${[...this.#routines.keys()].join(", ")}`);
    const shapes = { grid: sidesOf(grid, "grid"), block: sidesOf(block, "block") };
    const { temporaries, steps } = this.#planner.plan(routine, this.#accept(routine, args), shapes);
    const variants = new Map();
    for (const step of steps()) if (!step.clear) variants.set(keyOf(step), step);
    for (const { size } of temporaries) checkSize(this.device, size);
    await inTurn(this.device, async () => {
      await Promise.all([...variants].map(([key, variant]) => this.#compile(key, variant)));
      this.#submitAll(steps(), temporaries);
    });
    return [...variants.values()].map(({ entry }) => entry.entry);
  }

  #accept({ name: routine, params }, args) {
    const extra = Object.keys(args).find((key) => !params.some(({ name }) => name === key));
    if (extra) throw new LaunchError(`\`${routine}\` has no parameter \`${extra}\``);
    const [values, users] = [new Map(), new Map()];
    for (const { name, type, access, element, rank = 1 } of params) {
      const [given, what] = [args[name], `\`${name}\` of \`${routine}\``];
      if (!access) {
        values.set(name, this.#types.accept(given, type, what));
        continue;
      }
      if (!(given instanceof Memory) || given.element !== element || given.shape.length !== rank) {
        throw new LaunchError(`${what} takes a value of the type ${type}`);
      }
      const [other, writes] = [users.get(given.buffer), access.includes("write")];
      if (!isEmpty(given)) {
        if (other && (writes || other.writes)) throw new LaunchError(`${what} shares memory with \`${other.name}\``);
        users.set(given.buffer, { name, writes });
      }
      values.set(name, { ...given, source: given.buffer, start: given.offset * this.#types.layout(element).size });
    }
    return values;
  }

  async #compile(key, { entry, constants, usesSubgroups }) {
    if (this.#pipelines.has(key)) return;
    let code = await this.#shader(entry.file);
    if (usesSubgroups) {
      code = code.replace(EMULATED_WARPS, "");
      if (!code.split("\n").includes(ENABLE_SUBGROUPS)) code = `${ENABLE_SUBGROUPS} ${code}`;
    }
    const module = this.device.createShaderModule({ label: entry.file, code });
    const compute = { module, entryPoint: entry.entry, constants };
    this.#pipelines.set(key, await this.device.createComputePipelineAsync({ layout: "auto", compute }));
  }

  /** WebGPU zeroes a new buffer, and keeps a destroyed one until the work that was submitted before is done. */
  #submitAll(steps, temporaries) {
    const buffers = new Map(temporaries.map((each) => [each, allocate(this.device, each.size)]));
    let batch = [];
    for (const step of steps) {
      if (batch.push(step) < MOST_SUBMITTED) continue;
      this.#submit(batch, buffers);
      batch = [];
    }
    this.#submit(batch, buffers);
    for (const buffer of buffers.values()) buffer.destroy();
  }

  #submit(steps, temporaries) {
    const { device } = this;
    const alignment = device.limits.minUniformBufferOffsetAlignment;
    const room = ({ argumentBlock = [] }) => roundUp(argumentBlock.length, alignment);
    const bytes = new Uint8Array(steps.reduce((sum, step) => sum + room(step), 0));
    const blocks = device.createBuffer({ size: bytes.length, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
    const [encoder, owned] = [device.createCommandEncoder(), [blocks]];
    let [pass, offset] = [undefined, 0];
    for (const step of steps) {
      if (step.clear) {
        pass = pass?.end();
        encoder.clearBuffer(temporaries.get(step.clear));
        continue;
      }
      const resources = step.memories.map((memory) => {
        if (!isEmpty(memory)) return { buffer: temporaries.get(memory.source) ?? memory.source };
        // Even an empty vector must be bound with room for one element.
        owned.push(allocate(device, this.#types.layout(memory.element).size));
        return { buffer: owned.at(-1) };
      });
      if (step.argumentBlock.length) resources.push({ buffer: blocks, offset, size: step.argumentBlock.length });
      bytes.set(step.argumentBlock, offset);
      offset += room(step);
      const pipeline = this.#pipelines.get(keyOf(step));
      const entries = resources.map((resource, binding) => ({ binding, resource }));
      pass ??= encoder.beginComputePass();
      pass.setPipeline(pipeline);
      const layout = entries.length && pipeline.getBindGroupLayout(0);
      if (layout) pass.setBindGroup(0, device.createBindGroup({ layout, entries }));
      pass.dispatchWorkgroups(...step.grid);
    }
    pass?.end();
    device.queue.writeBuffer(blocks, 0, bytes);
    device.queue.submit([encoder.finish()]);
    for (const buffer of owned) buffer.destroy();
  }
}

const keyOf = ({ entry, block }) => `${entry.file} ${block}`;

function sidesOf(given, what) {
  if (given === undefined) return undefined;
  const sides = [given].flat();
  if (sides.length < 1 || sides.length > 3 || !sides.every(isSize)) throw new LaunchError(`${given} is not a ${what}`);
  return sides;
}
