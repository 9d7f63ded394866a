// Turns a call into launches and clears, as the manifest directs. Nothing here touches the GPU.
//
// A vector or a tensor is { source, shape, strides, offset, start }. `source` stands for its buffer, `offset` counts
// the elements before its first, and `start` the bytes. `strides` leaves out the last axis.

import { LaunchError, evaluate, unlessDividingByZero } from "./formulas.js";
import { storeBits } from "./values.js";

const INT32_MAX = 2 ** 31 - 1;
const EMULATED_WARP_SIZE = 32;

export const isSize = (n) => Number.isInteger(n) && n >= 0 && n <= INT32_MAX;
export const isEmpty = (memory) => memory.shape.includes(0);
export const product = (sizes) => sizes.reduce((a, b) => a * b, 1);
const numbers = (formulas, scope) => formulas.map((each) => Number(evaluate(each, scope)));
const threeSides = (sides) => [...sides, 1, 1].slice(0, 3);
const isTrue = (formula, scope) => unlessDividingByZero(() => evaluate(formula, scope));

function checkConditions(name, { requires, checks = [] }, scope) {
  for (const { text, kernel, formula } of requires) {
    if (isTrue(formula, scope)) continue;
    const given = [...new Set(inputs(formula, scope))].join(", ");
    const problem = `\`${kernel ?? name}\` requires \`${text.replace(/\s+/g, " ")}\`, which does not hold`;
    throw new LaunchError(given ? `${problem} when \`${name}\` has ${given}` : problem);
  }
  for (const check of checks) sizeOf(`the ${check.kind} of \`${check.name}\``, check.size, scope);
}

/** Describes the sizes and numbers that a formula reads. */
function inputs({ op, name, args = [] }, scope) {
  const value = scope.values.get(name);
  if (op === "length") return [`Vector.length ${name} = ${value.shape[0]}`];
  if (op === "dimension") return [`${name} of ${value.shape.join(" x ")}`];
  if (op === "block_dim") return [`a block of ${scope.block.join(" x ")}`];
  if (op === "warp_size") return [`warps of ${scope.warpSize}`];
  if (op === "param" || op === "counter") return typeof value === "object" ? [] : [`${name} = ${value}`];
  return args.flatMap((each) => inputs(each, scope));
}

function sizeOf(what, formula, scope) {
  const size = Number(evaluate(formula, scope));
  if (size < 0) throw new LaunchError(`${what} would be ${size}`);
  return size;
}

export class Planner {
  #kernels;
  #types;
  #limits;
  #subgroupSize;

  /** `subgroupSize` is undefined if warps are to be emulated. */
  constructor(manifest, types, limits, subgroupSize) {
    this.#kernels = new Map(manifest.kernels.map((kernel) => [kernel.name, kernel]));
    [this.#types, this.#limits, this.#subgroupSize] = [types, limits, subgroupSize];
  }

  /**
   * Returns the call's `temporaries`, and `steps`, a function that yields { clear } for a temporary or a launch. It
   * throws if it reaches a step that is refused. It can be walked again, so a long loop takes no memory.
   */
  plan(routine, values, { grid, block }) {
    if (!routine.launches) {
      const launch = this.#launch(routine, values, grid, block);
      return { temporaries: [], steps: () => (launch ? [launch] : []) };
    }
    if (grid || block) throw new LaunchError(`\`${routine.name}\` is a pipeline, which takes no grid or block`);
    checkConditions(routine.name, routine, { values });
    const temporaries = routine.temporaries.map(({ name, element, length, zeroed }) => {
      const shape = [sizeOf(`the length of \`${name}\``, length, { values })];
      const source = { zeroed, size: shape[0] * this.#types.layout(element).size };
      values.set(name, { source, element, shape, strides: [], offset: 0, start: 0 });
      return source;
    });
    return { temporaries, steps: () => this.#walk(routine, routine.steps, { values }) };
  }

  *#walk(pipeline, steps, scope) {
    for (const step of steps) {
      if (step.kind === "launch") {
        const { kernel: name, args } = pipeline.launches[step.launch];
        const kernel = this.#kernels.get(name);
        const values = new Map(kernel.params.map(({ name }, index) => [name, this.#argument(args[index], scope)]));
        const launch = this.#launch(kernel, values);
        if (launch) yield launch;
      } else if (step.kind === "branch") {
        yield* this.#walk(pipeline, evaluate(step.condition, scope) ? step.then : step.else, scope);
      } else {
        const [first, last] = [evaluate(step.first, scope), evaluate(step.last, scope)];
        const stride = step.descending ? -1n : 1n;
        const fresh = step.fresh.map((name) => scope.values.get(name).source).filter(({ zeroed }) => zeroed);
        for (let counter = first; stride * (last - counter) >= 0n; counter += stride) {
          scope.values.set(step.counter, counter);
          checkConditions(pipeline.name, step, scope);
          for (const clear of fresh) yield { clear };
          yield* this.#walk(pipeline, step.body, scope);
        }
      }
    }
  }

  #argument(given, scope) {
    if (given.value) return evaluate(given.value, scope);
    const whole = scope.values.get(given.vector ?? given.view);
    if (given.vector) return whole;
    const view = { ...whole, shape: numbers(given.dimensions, scope), strides: numbers(given.strides, scope) };
    const skipped = numbers(given.start, scope).map((index, axis) => index * (whole.strides[axis] ?? 1));
    const offset = isEmpty(view) ? 0 : skipped.reduce((a, b) => a + b, whole.offset);
    return { ...view, offset, start: offset * this.#types.layout(whole.element).size };
  }

  /** Returns undefined if the grid is empty. */
  #launch(kernel, values, wantedGrid, wantedBlock) {
    const refuse = (problem) => {
      throw new LaunchError(`\`${kernel.name}\` ${problem}`);
    };
    const entry = kernel.targets.wgsl;
    if (entry.refusal) refuse(`has no WGSL: ${entry.refusal}`);
    const fixed = kernel.block ?? entry.block;
    const block = entry.block ?? (wantedBlock ? threeSides(wantedBlock) : kernel.default_block);
    const portable = this.#variant(entry, block, entry.warp ?? kernel.warp, !fixed);
    const problem = this.#blockProblem(kernel, fixed, portable) ?? this.#shortcoming(portable);
    if (problem) refuse(kernel.members?.length ? `${problem}; it is a fused kernel, so try \`--no-fuse\`` : problem);
    for (const { name, alignment } of kernel.params) {
      if (alignment && values.get(name).start % alignment) refuse(`needs \`${name}\` aligned to ${alignment} bytes`);
    }
    const scope = { values, block, warpSize: portable.warpSize };
    checkConditions(kernel.name, kernel, scope);
    if (!wantedGrid && !kernel.grid) refuse("has no default grid, so the call must give one");
    const grid = (scope.grid = threeSides(wantedGrid ?? numbers(kernel.grid, scope)));
    if (Math.min(...grid) === 0) return undefined;
    if (!fits(grid, block, INT32_MAX)) refuse(`cannot run on a grid of ${grid.join(" x ")}`);

    const most = this.#limits.maxComputeWorkgroupsPerDimension;
    const fast = wantedGrid || wantedBlock ? undefined : this.#fastEntry(kernel, scope, most);
    if (!fast && !fits(grid, block, most)) refuse(`needs ${Math.max(...grid)} blocks, but the device allows ${most}`);
    const memories = kernel.params.filter(({ access }) => access).map(({ name }) => values.get(name));
    return { ...(fast ?? { ...portable, grid }), memories, argumentBlock: this.#pack(kernel, values) };
  }

  /** How to compile an entry: with subgroups or without, and with which override constants. */
  #variant(entry, block, warp, hasFreeBlock) {
    const warpSize = warp ?? this.#subgroupSize ?? EMULATED_WARP_SIZE;
    const usesWarps = entry.features.includes("warps");
    const constants = {
      ...(hasFreeBlock && { sarek_block_x: block[0], sarek_block_y: block[1], sarek_block_z: block[2] }),
      ...(usesWarps && !warp && { sarek_warp_size: warpSize }),
    };
    return { entry, block, warpSize, constants, usesSubgroups: usesWarps && warpSize === this.#subgroupSize };
  }

  #blockProblem(kernel, fixed, { block, warpSize }) {
    const threads = product(block);
    const refusal = (reason) => `cannot run with a block of ${block.join(" x ")}: ${reason}`;
    if (fixed && `${fixed}` !== `${block}`) return refusal(`it is compiled for ${fixed.join(" x ")}`);
    if (threads === 0) return refusal("a block has at least one thread");
    if (threads > (kernel.max_threads ?? Infinity)) return refusal(`it allows ${kernel.max_threads} threads`);
    if (kernel.whole_warps && threads % warpSize) return refusal(`it needs whole warps of ${warpSize} lanes`);
  }

  /** Says why the device cannot run a variant, if it cannot. */
  #shortcoming({ entry, block, warpSize, usesSubgroups }) {
    if (entry.features.includes("native_warps") && !usesSubgroups) return `needs subgroups of ${warpSize} lanes`;
    // A kernel that uses warps declares its block as one row.
    const [x, y, z] = entry.features.includes("warps") ? [product(block), 1, 1] : block;
    const needs = {
      ...entry.limits,
      maxComputeInvocationsPerWorkgroup: x * y * z,
      ...{ maxComputeWorkgroupSizeX: x, maxComputeWorkgroupSizeY: y, maxComputeWorkgroupSizeZ: z },
    };
    const short = Object.keys(needs).find((name) => needs[name] > this.#limits[name]);
    return short && `needs a ${short} of ${needs[short]}, but the device's is ${this.#limits[short]}`;
  }

  #fastEntry(kernel, scope, most) {
    for (const entry of kernel.targets.wgsl.fast_entries ?? []) {
      const warp = entry.conditions.find(({ kind }) => kind === "warp")?.size ?? entry.warp ?? kernel.warp;
      const variant = this.#variant(entry, entry.block, warp, false);
      if (this.#shortcoming(variant) || !entry.conditions.every((each) => holds(each, scope))) continue;
      const grid = unlessDividingByZero(() => threeSides(numbers(entry.grid, scope)));
      if (grid && fits(grid, entry.block, most)) return { ...variant, grid };
    }
  }

  #pack(kernel, values) {
    const bytes = new Uint8Array(16 * Math.ceil(kernel.argument_block.size / 16));
    const store = (size, at) => storeBits(BigInt(size), 4, bytes, at);
    for (const { name, type, offset, length_offset, size_offsets } of kernel.params) {
      const value = values.get(name);
      if (size_offsets) {
        size_offsets.dimensions.forEach((at, axis) => store(value.shape[axis], at));
        size_offsets.strides.forEach((at, axis) => store(value.strides[axis], at));
        store(value.offset, size_offsets.offset);
      } else if (length_offset !== undefined) {
        store(value.shape[0], length_offset);
      } else {
        this.#types.store(value, type, bytes, offset);
      }
    }
    return bytes;
  }
}

function fits(grid, block, most) {
  return grid.every((side, axis) => side > 0 && side <= most && side * block[axis] <= INT32_MAX);
}

/** A condition of a kind that is not known here never holds. */
function holds(condition, scope) {
  switch (condition.kind) {
    case "aligned": {
      const memory = scope.values.get(condition.vector);
      return isEmpty(memory) || memory.start % condition.bytes === 0;
    }
    case "formula":
    case "address":
      return isTrue(condition.formula, scope);
    // The entry's features and limits say the same, and have been tested.
    case "feature":
    case "warp":
    case "shared_memory":
      return true;
    default:
      return false;
  }
}
