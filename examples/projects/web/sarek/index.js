// Launches any kernel or pipeline that sarekc has built for WebGPU, from its manifest. docs/web.md is the manual.
//
//   const program = await load("build/add.json");
//   const x = program.vector("float32", [1, 2, 3]);
//   await program.run("scale", { x, gain: 2 });
//   console.log(await x.read());

import { LaunchError } from "./formulas.js";
import { allocate, checkSize, inTurn, openDevice, roundUp } from "./gpu.js";
import { Memory } from "./memory.js";
import { Planner, isEmpty, isSize } from "./plan.js";
import { Types, isPlainObject, show } from "./values.js";

export { LaunchError, openDevice };

const MOST_SUBMITTED = 1024;
const EMULATED_WARPS = /^[ \t]*\/\/ BEGIN emulated warps.*?^[ \t]*\/\* END emulated warps/gms;
const ENABLE_SUBGROUPS = "enable subgroups;";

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

function checkManifest({ version, kernels }) {
  if (version > 2) throw new Error(`a manifest of version ${version} is too new`);
  if (!kernels?.every(({ targets }) => targets.wgsl)) {
    throw new Error("this is not a manifest for WGSL: build one with `--target wgsl --emit source,manifest`");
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
    checkManifest(manifest);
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
    const isBytes = contents instanceof ArrayBuffer;
    const length = isBytes ? Math.floor(contents.byteLength / this.#types.layout(element).size) : contents?.length;
    return this.tensor(element, [length ?? 0], contents ?? null);
  }

  /** `elements` are in row-major order, and are zeros if they are left out. */
  tensor(element, shape, elements) {
    const memory = new Memory(this.device, this.#types, element, structuredClone(shape));
    if (elements !== undefined) memory.write(elements);
    return memory;
  }

  /**
   * Calls a kernel or a pipeline with its arguments by name. A kernel also takes a `grid` and a `block`. The promise
   * resolves once the work is submitted, to the names of the entries that it uses. A refused call runs nothing.
   */
  async run(name, args = {}, { grid, block } = {}) {
    const routine = this.#routines.get(name) ?? this.#instance(name, args);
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

  /** Chooses the instance of a generic kernel or pipeline that takes these vectors and tensors. */
  #instance(family, args) {
    const all = [...this.#routines.values()];
    const list = (routines) => routines.map(({ name }) => name).join(", ");
    const instances = all.filter((each) => each.family === family);
    if (!instances.length) throw new LaunchError(`there is no \`${family}\`; there are ${list(all)}`);
    const isMatched = ({ name, access, element }) => !access || element === args?.[name]?.element;
    const fitting = instances.filter(({ params }) => params.every(isMatched));
    if (fitting.length === 1) return fitting[0];
    throw new LaunchError(`these arguments do not choose one instance of \`${family}\` among ${list(instances)}`);
  }

  #accept({ name: routine, params }, args) {
    const names = params.map(({ name }) => name);
    const usage = `\`${routine}\` takes its arguments by name, as in { ${names.join(", ")} }`;
    if (!isPlainObject(args)) throw new LaunchError(`${usage}, not ${show(args)}`);
    const extra = Object.keys(args).find((key) => !names.includes(key));
    if (extra) throw new LaunchError(`${usage}, and has no parameter \`${extra}\``);
    const [values, users] = [new Map(), new Map()];
    for (const { name, type, access, element, rank = 1 } of params) {
      const [given, what] = [args[name], `\`${name}\` of \`${routine}\``];
      if (given === undefined) throw new LaunchError(`${what} is missing`);
      if (!access) {
        values.set(name, this.#types.accept(given, type, what));
        continue;
      }
      if (!(given instanceof Memory) || given.element !== element || given.shape.length !== rank) {
        const maker = given instanceof Memory ? "" : ` from \`program.${rank > 1 ? "tensor" : "vector"}\``;
        throw new LaunchError(`${what} takes a value of the type ${type}${maker}, not ${show(given)}`);
      }
      const mismatch = given.mismatch(this.device, this.#types);
      if (mismatch) throw new LaunchError(`${what} ${mismatch}`);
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
  if (sides.length >= 1 && sides.length <= 3 && sides.every(isSize)) return sides;
  throw new LaunchError(`${show(given)} is not a ${what}, which is a count or an array of one to three`);
}
