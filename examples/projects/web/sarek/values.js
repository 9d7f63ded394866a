// Converts between JavaScript's values, those of formulas.js, and bytes in the manifest's layouts.

import { LaunchError } from "./formulas.js";
import { fromBits, isFloat, round, toBits, wrap } from "./numbers.js";

const ARRAYS = {
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  uint64: BigUint64Array,
  float32: Float32Array,
  float64: Float64Array,
};

/** It does not ask for `constructor`, which may be the name of a parameter or a field. */
export const isPlainObject = (given) =>
  Boolean(given) && [Object.prototype, null].includes(Object.getPrototypeOf(given));

/** Describes a caller's value for an error, briefly. */
export function show(given) {
  if (typeof given === "string") return JSON.stringify(given);
  if (ArrayBuffer.isView(given)) return `a JavaScript ${given.constructor.name}`;
  if (given instanceof Promise) return "a promise";
  if (Array.isArray(given)) return given.length > 4 ? `an array of ${given.length}` : `[${given.map(show).join(", ")}]`;
  return isPlainObject(given) ? `{ ${Object.keys(given).join(", ")} }` : String(given);
}

export class Types {
  #types;

  /** `types` is the manifest's table. */
  constructor(types) {
    this.#types = new Map(Object.entries(types));
  }

  layout(type) {
    if (this.#types.has(type)) return this.#types.get(type);
    throw new LaunchError(`the program has no type ${show(type)}; it has ${[...this.#types.keys()].join(", ")}`);
  }

  /** A text that is the same for two programs' types only if they have the same layout. */
  definition(type) {
    const expand = (key, value) => (["type", "payload"].includes(key) && value ? this.definition(value) : value);
    return type + JSON.stringify(this.layout(type), expand);
  }

  /** Checks a caller's value, and returns it as formulas hold it. `what` names it in an error. */
  accept(given, type, what) {
    const { kind, size, fields, cases } = this.layout(type);
    const refuse = (wanted) => {
      throw new LaunchError(`${what} takes ${wanted}, not ${show(given)}`);
    };
    if (kind === "record" || kind === "tuple") {
      const keys = fields.map(({ name }, index) => (kind === "tuple" ? index : name));
      const fits = Object.keys(given ?? {}).length === keys.length && keys.every((key) => given[key] !== undefined);
      if (!fits) refuse(kind === "tuple" ? `an array of ${keys.length}` : `an object with ${keys.join(", ")}`);
      return keys.map((key, index) => this.accept(given[key], fields[index].type, `${what}.${key}`));
    }
    if (kind === "variant") {
      const entries = typeof given === "string" ? [[given]] : Object.entries(given ?? {});
      const chosen = entries.length === 1 && cases.find(({ name }) => name === entries[0][0]);
      if (!chosen) refuse(`one of ${cases.map(({ name }) => name).join(", ")}`);
      const payload = chosen.payload && this.accept(entries[0][1], chosen.payload, `${what}.${chosen.name}`);
      return { tag: chosen.tag, payload };
    }
    if (kind === "opaque") return given instanceof Uint8Array && given.length === size ? given : refuse("its bytes");
    if (type === "bool") return typeof given === "boolean" ? given : refuse("true or false");
    if (isFloat(type)) return typeof given === "number" ? round(given, type) : refuse("a number");
    const isWhole = typeof given === "bigint" || Number.isSafeInteger(given);
    return isWhole && wrap(BigInt(given), type) === BigInt(given) ? BigInt(given) : refuse(`a value of ${type}`);
  }

  /** Writes a value of the formulas into a Uint8Array. */
  store(value, type, bytes, at) {
    const { kind, size, fields, cases, payload_offset } = this.layout(type);
    if (fields) {
      fields.forEach((field, index) => this.store(value[index], field.type, bytes, at + field.offset));
    } else if (cases) {
      storeBits(BigInt(value.tag), 4, bytes, at);
      const { payload } = cases[value.tag];
      if (payload) this.store(value.payload, payload, bytes, at + payload_offset);
    } else if (kind === "opaque") {
      bytes.set(value, at);
    } else {
      storeBits(toBits(value, type), size, bytes, at);
    }
  }

  /** Reads a value in the form that `accept` takes. */
  load(type, bytes, at) {
    const { kind, size, fields, cases, payload_offset } = this.layout(type);
    if (fields) {
      const values = fields.map((field) => this.load(field.type, bytes, at + field.offset));
      return kind === "tuple" ? values : Object.fromEntries(fields.map(({ name }, index) => [name, values[index]]));
    }
    if (cases) {
      const { name, payload } = cases[loadBits(4, bytes, at)];
      return payload ? { [name]: this.load(payload, bytes, at + payload_offset) } : name;
    }
    if (kind === "opaque") return bytes.slice(at, at + size);
    const value = fromBits(loadBits(size, bytes, at), type);
    return typeof value === "bigint" && size < 8 ? Number(value) : value;
  }

  /** The bytes of some elements. An ArrayBuffer already is those. */
  encode(elements, type) {
    if (elements instanceof ArrayBuffer) return new Uint8Array(elements);
    if (!Array.isArray(elements) && !elements?.BYTES_PER_ELEMENT) {
      throw new LaunchError(`elements are an array, a typed array or an ArrayBuffer, not ${show(elements)}`);
    }
    if (elements.constructor === ARRAYS[type]) {
      return new Uint8Array(elements.buffer, elements.byteOffset, elements.byteLength);
    }
    const { size } = this.layout(type);
    const bytes = new Uint8Array(size * elements.length);
    for (const [at, each] of elements.entries()) {
      this.store(this.accept(each, type, `element ${at}`), type, bytes, size * at);
    }
    return bytes;
  }

  /** A typed array if JavaScript has one for the type, and otherwise an array. */
  decode(buffer, type, length) {
    if (Object.hasOwn(ARRAYS, type)) return new ARRAYS[type](buffer, 0, length);
    const [bytes, { size }] = [new Uint8Array(buffer), this.layout(type)];
    return Array.from({ length }, (_, index) => this.load(type, bytes, size * index));
  }
}

export function storeBits(bits, size, bytes, at) {
  for (let index = 0; index < size; index++) bytes[at + index] = Number((bits >> BigInt(8 * index)) & 0xffn);
}

function loadBits(size, bytes, at) {
  return bytes.subarray(at, at + size).reduceRight((bits, byte) => (bits << 8n) | BigInt(byte), 0n);
}
