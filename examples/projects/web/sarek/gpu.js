// Opens a device, and keeps the work that is given to it in order.

import { LaunchError } from "./formulas.js";

export const roundUp = (size, unit) => unit * Math.ceil(size / unit);

let opened;

/** Gives the best GPU. It is the same one each time, so that programs can share vectors, until it is lost. */
export function openDevice() {
  if (!opened) {
    opened = requestDevice();
    const forget = () => (opened = undefined);
    opened.then((device) => device.lost).then(forget, forget);
  }
  return opened;
}

/** Asks for subgroups if there are any, and for the adapter's own limits in place of WebGPU's lower defaults. */
async function requestDevice() {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("this browser has no WebGPU, or the page is not on HTTPS or localhost");
  const requiredLimits = {};
  for (const name in adapter.limits) requiredLimits[name] = adapter.limits[name];
  const requiredFeatures = adapter.features.has("subgroups") ? ["subgroups"] : [];
  return adapter.requestDevice({ requiredFeatures, requiredLimits });
}

// Calls, reads and writes take effect in the order in which they were made, even if one must wait for a compilation.
const lastWork = new WeakMap();

export function inTurn(device, work) {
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

export function checkSize({ limits }, size) {
  const most = Math.min(limits.maxStorageBufferBindingSize, limits.maxBufferSize);
  if (size > most) throw new LaunchError(`a vector of ${size} bytes is too long: the device allows ${most}`);
}

export function allocate(device, size) {
  const { STORAGE, COPY_SRC, COPY_DST } = GPUBufferUsage;
  return device.createBuffer({ size: roundUp(size || 1, 4), usage: STORAGE | COPY_SRC | COPY_DST });
}
