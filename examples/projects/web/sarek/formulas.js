// Evaluates the manifest's formulas with Sarek's arithmetic: integers wrap, division truncates, and floats are rounded
// to their type. A record or a tuple is an array of its fields, and a variant is { tag, payload }.

import { bitLength, bitsIn, convert, fma, fromBits, isFloat, isNegative, round, toBits, wrap } from "./numbers.js";

/** A call that is refused. Nothing has run. */
export class LaunchError extends Error {
  name = "LaunchError";
}

class DivisionByZero extends LaunchError {}

function divisor(x) {
  if (x === 0n) throw new DivisionByZero("with these arguments, a grid, a length or an argument divides by zero");
  return x;
}

const copysign = (x, y) => (isNegative(y) ? -Math.abs(x) : Math.abs(x));
const min = (x, y) => (x !== x || y < x || (y === 0 && x === 0 && isNegative(y)) ? y : x);
const max = (x, y) => (x !== x || y > x || (y === 0 && x === 0 && isNegative(x)) ? y : x);
const count = (n, type) => BigInt.asUintN(Math.log2(bitsIn(type)), n);
const popcount = (x, type) => BigInt(toBits(x, type).toString(2).replaceAll("0", "").length);

/** Every term of this series is positive, so nothing cancels. */
function erf(x) {
  if (!(Math.abs(x) < 6)) return Math.sign(x);
  let sum = x;
  for (let n = 3, term = x; Math.abs(term) > Math.abs(sum) * 1e-17; n += 2) sum += term *= (2 * x * x) / n;
  return (2 / Math.sqrt(Math.PI)) * Math.exp(-x * x) * sum;
}

function powint(base, exponent) {
  if (exponent < 0n) return base * base === 1n ? powint(base, -exponent) : 0n;
  if (exponent === 0n) return 1n;
  return powint(wrap(base * base, "int32"), exponent >> 1n) * (exponent & 1n ? base : 1n);
}

const FROM_MATH = `sin cos tan asin acos atan sinh cosh tanh exp expm1 log log2 log10 log1p sqrt cbrt floor ceil trunc`;

// Each takes its operands, and then the type of the first. Its result is then wrapped or rounded.
const OPERATIONS = {
  "+": (x, y) => x + y,
  "-": (x, y) => x - y,
  "*": (x, y) => x * y,
  "/": (x, y) => x / divisor(y),
  mod: (x, y) => x % divisor(y),
  land: (x, y) => x & y,
  lor: (x, y) => x | y,
  lxor: (x, y) => x ^ y,
  lsl: (x, n, type) => x << count(n, type),
  lsr: (x, n, type) => toBits(x, type) >> count(n, type),
  asr: (x, n, type) => BigInt.asIntN(bitsIn(type), x) >> count(n, type),
  "=": (x, y) => x === y,
  "<>": (x, y) => x !== y,
  "<": (x, y) => x < y,
  "<=": (x, y) => x <= y,
  ">": (x, y) => x > y,
  ">=": (x, y) => x >= y,
  neg: (x) => -x,
  not: (x) => !x,
  lnot: (x) => ~x,
  ...Object.fromEntries(FROM_MATH.split(" ").map((name) => [name, Math[name]])),
  ...{ min, max, copysign, erf, fma, popcount, powint },
  abs: (x) => (typeof x === "number" ? Math.abs(x) : x < 0n ? -x : x),
  clamp: (x, low, high) => min(max(x, low), high),
  clz: (x, type) => BigInt(bitsIn(type) - bitLength(toBits(x, type))),
  ctz: (x, type) => popcount(~x & (x - 1n), type),
  mul_hi: (x, y, type) => (x * y) >> BigInt(bitsIn(type)),
  is_nan: Number.isNaN,
  is_finite: Number.isFinite,
  atan2: Math.atan2,
  exp2: (x) => 2 ** x,
  fabs: Math.abs,
  fmod: (x, y) => x % y,
  hypot: (x, y) => Math.hypot(x, y),
  // Unlike C, JavaScript gives NaN for these two cases.
  pow: (x, y) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y),
  round: (x) => copysign(Math.round(Math.abs(x)), x),
  rsqrt: (x) => 1 / Math.sqrt(x),
};

function constant({ type, value }) {
  if (type === "bool") return Boolean(value);
  return isFloat(type) ? ({ inf: Infinity, "-inf": -Infinity }[value] ?? Number(value)) : BigInt(value);
}

/**
 * `scope.values` is a Map from each name to its value, or for a vector or a tensor to its { shape, strides, start },
 * where `start` is in bytes. A kernel's formulas may also read the scope's `block`, `warpSize` and `grid`.
 */
export function evaluate(formula, scope) {
  const { op, type, name, axis, tag, args = [] } = formula;
  const operand = (index) => evaluate(args[index], scope);
  const operands = () => args.map((each) => evaluate(each, scope));
  switch (op) {
    case "const": return constant(formula);
    case "param":
    case "counter": return scope.values.get(name);
    case "length":
    case "dimension": return BigInt(scope.values.get(name).shape[axis ?? 0]);
    case "stride": return BigInt(scope.values.get(name).strides[axis]);
    case "misalignment": return BigInt(scope.values.get(name).start % 16);
    case "block_dim": return BigInt(scope.block[axis]);
    case "grid_dim": return BigInt(scope.grid[axis]);
    case "warp_size": return BigInt(scope.warpSize);
    case "if": return operand(operand(0) ? 1 : 2);
    case "&&": return operand(0) && operand(1);
    case "||": return operand(0) || operand(1);
    case "convert": return convert(operand(0), type);
    case "bitcast": return fromBits(toBits(operand(0), args[0].type), type);
    case "record": return operands();
    case "field": return operand(0)[formula.index];
    case "variant": return { tag, payload: operands()[0] };
    case "has_tag": return operand(0).tag === tag;
    case "payload": return operand(0).payload;
    case "cover": {
      const [width, ...lengths] = operands();
      return (lengths.reduce(max, 0n) + width - 1n) / width;
    }
  }
  const operation = OPERATIONS[op === "call" ? name : op];
  if (!operation) throw new Error(`the manifest has an operation that this module does not know: ${name ?? op}`);
  const result = operation(...operands(), args[0].type);
  return type === "bool" ? result : isFloat(type) ? round(result, type) : wrap(result, type);
}

/** Gives what `compute` does, or undefined if that divides by zero. */
export function unlessDividingByZero(compute) {
  try {
    return compute();
  } catch (problem) {
    if (!(problem instanceof DivisionByZero)) throw problem;
  }
}
