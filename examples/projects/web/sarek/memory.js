// A vector or a tensor on the device.

import { LaunchError } from "./formulas.js";
import { allocate, checkSize, inTurn } from "./gpu.js";
import { isSize, product } from "./plan.js";
import { show } from "./values.js";

const destroyed = new WeakSet();

/** `buffer` is its GPUBuffer, in which it starts `offset` elements in. `strides` leaves out the last axis. */
export class Memory {
  #device;
  #types;
  #isPart;

  /** Makes a new one of zeros, unless it is given a `part` of another's buffer. */
  constructor(device, types, element, shape, part) {
    [this.#device, this.#types, this.#isPart] = [device, types, Boolean(part)];
    Object.assign(this, { element, shape }, part ?? this.#allocate(element, shape));
  }

  #allocate(element, shape) {
    const isList = Array.isArray(shape) && shape.length > 0 && shape.every(isSize);
    const [length, ...strides] = isList ? shape.map((_, axis) => product(shape.slice(axis))) : [];
    if (![length, ...strides].every(isSize)) throw new LaunchError(`${show(shape)} is not a valid shape`);
    const size = length * this.#types.layout(element).size;
    checkSize(this.#device, size);
    return { buffer: allocate(this.#device, size), strides, offset: 0 };
  }

  get length() {
    return product(this.shape);
  }

  toString() {
    return `a ${this.shape.length > 1 ? "tensor" : "vector"} of ${this.shape.join(" x ")} ${this.element}`;
  }

  /** Says why a program cannot take this, if it cannot. */
  mismatch(device, types) {
    if (destroyed.has(this.buffer)) return "has been destroyed";
    if (device !== this.#device) return "is on another device";
    const isAlike = types === this.#types || types.definition(this.element) === this.#types.definition(this.element);
    if (!isAlike) return `is from a program with another type \`${this.element}\``;
  }

  /** The `count` positions of a tensor's axis that start at `first`. It shares this tensor's buffer. */
  narrow(axis, first, count) {
    const { element, buffer, shape, strides } = this;
    if (shape.length < 2) throw new LaunchError("a vector has no parts: only a tensor can be narrowed");
    if (!isSize(first) || !isSize(count) || !(first + count <= shape[axis])) {
      throw new LaunchError(`${this} has no ${count} from ${first} along axis ${axis}`);
    }
    const offset = count ? this.offset + first * (strides[axis] ?? 1) : 0;
    return new Memory(this.#device, this.#types, element, shape.with(axis, count), { buffer, strides, offset });
  }

  #wholeSize() {
    if (destroyed.has(this.buffer)) throw new LaunchError(`${this} is used after it was destroyed`);
    if (this.#isPart) throw new LaunchError("a part of a tensor cannot be read or written: use the whole");
    return this.length * this.#types.layout(this.element).size;
  }

  write(elements) {
    const [given, size] = [this.#types.encode(elements, this.element), this.#wholeSize()];
    if (given.length !== size) {
      const amount = elements instanceof ArrayBuffer ? `${given.length} bytes` : `${elements.length} elements`;
      throw new LaunchError(`${this} cannot be filled from ${amount}`);
    }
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
    destroyed.add(this.buffer);
    return inTurn(this.#device, () => this.buffer.destroy());
  }
}
