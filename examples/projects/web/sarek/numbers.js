// Sarek's scalar types. An integer of any width is a BigInt, a float is a Number, and a bool is a Boolean.

// Bits of significand, the exponent of the least subnormal, and the exponent at which a value is infinite.
const FLOATS = {
  float16: [11, -24, 16],
  bfloat16: [8, -133, 128],
  float32: [24, -149, 128],
  float64: [53, -1074, 1024],
};
const scratch = new DataView(new ArrayBuffer(8));

export const isFloat = (type) => Object.hasOwn(FLOATS, type);
export const bitsIn = (type) => (type === "bool" ? 32 : Number(/\d+$/.exec(type)));
export const bitLength = (n) => (n === 0n ? 0 : n.toString(2).length);
export const wrap = (n, type) => (type[0] === "u" ? BigInt.asUintN : BigInt.asIntN)(bitsIn(type), n);

export function isNegative(x) {
  scratch.setFloat64(0, x);
  return scratch.getInt8(0) < 0;
}

/** A finite float as [m, e], where it equals m * 2^e. */
function exactly(x) {
  scratch.setFloat64(0, Math.abs(x));
  const bits = scratch.getBigUint64(0);
  const field = Number(bits >> 52n);
  const m = BigInt.asUintN(52, bits) | (field ? 1n << 52n : 0n);
  return [x < 0 ? -m : m, Math.max(field, 1) - 1075];
}

/** The float nearest to m * 2^e, ties to even. Going through a double first would round twice. */
function nearest(m, e, type) {
  if (m < 0n) return -nearest(-m, e, type);
  const [precision, least, limit] = FLOATS[type];
  const step = Math.max(bitLength(m) + e - precision, least, e);
  const dropped = BigInt(step - e);
  const twiceRest = 2n * BigInt.asUintN(step - e, m);
  let steps = m >> dropped;
  if (twiceRest + (steps & 1n) > 1n << dropped) steps++;
  if (steps === 0n) return 0;
  return bitLength(steps) + step > limit ? Infinity : Number(steps) * 2 ** step;
}

export function round(x, type) {
  if (type === "float32") return Math.fround(x);
  return x === 0 || !Number.isFinite(x) ? x : nearest(...exactly(x), type);
}

export function fma(x, y, z, type) {
  if (!Number.isFinite(x) || !Number.isFinite(y) || x === 0 || y === 0) return x * y + z;
  if (!Number.isFinite(z)) return z;
  const [[a, i], [b, j], [c, k]] = [x, y, z].map(exactly);
  const e = Math.min(i + j, k);
  return nearest(((a * b) << BigInt(i + j - e)) + (c << BigInt(k - e)), e, type);
}

/** A float becomes an integer by truncating and saturating, and NaN gives 0. An integer keeps its low bits. */
export function convert(x, type) {
  if (typeof x !== "number") return isFloat(type) ? nearest(BigInt(x), 0, type) : wrap(BigInt(x), type);
  if (isFloat(type)) return round(x, type);
  const lowest = type[0] === "u" ? 0n : -1n << BigInt(bitsIn(type) - 1);
  const highest = wrap(lowest - 1n, type);
  return Number.isNaN(x) ? 0n : x <= lowest ? lowest : x >= highest ? highest : BigInt(Math.trunc(x));
}

/** The bytes of a scalar, as an unsigned integer. */
export function toBits(x, type) {
  if (!isFloat(type)) return BigInt.asUintN(bitsIn(type), BigInt(x));
  const [precision, least, limit] = FLOATS[type];
  const sign = isNegative(x) ? 1n << BigInt(bitsIn(type) - 1) : 0n;
  const infinity = BigInt(2 * limit - 1) << BigInt(precision - 1);
  if (Number.isNaN(x)) return infinity | (1n << BigInt(precision - 2));
  if (!Number.isFinite(x)) return sign | infinity;
  const [m, e] = exactly(Math.abs(x));
  const step = Math.max(bitLength(m) + e - precision, least);
  // The leading bit of a normal number carries into the exponent.
  return sign | ((BigInt(step - least) << BigInt(precision - 1)) + (m >> BigInt(step - e)));
}

export function fromBits(bits, type) {
  if (!isFloat(type)) return type === "bool" ? bits !== 0n : wrap(bits, type);
  const [precision, least, limit] = FLOATS[type];
  const fraction = Number(BigInt.asUintN(precision - 1, bits));
  const field = Number(bits >> BigInt(precision - 1)) % (2 * limit);
  const finite = field ? (fraction + 2 ** (precision - 1)) * 2 ** (least + field - 1) : fraction * 2 ** least;
  const magnitude = field < 2 * limit - 1 ? finite : fraction ? NaN : Infinity;
  return bits >> BigInt(bitsIn(type) - 1) ? -magnitude : magnitude;
}
