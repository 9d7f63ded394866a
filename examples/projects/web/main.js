// Runs the page. `?width=512` chooses the picture's width, and `?frames=100` stops after that many.

import { load } from "./sarek/index.js";
import { Tank } from "./tank.js";

const ASPECT = 16 / 9;
const DT = 1 / 60;
const COLOURS = [[1, 0.07, 0.22], [0.02, 0.55, 1], [1, 0.45, 0.03], [0.03, 0.9, 0.55], [0.4, 0.12, 1]];
const NO_JET = { position: { x: -1, y: -1 }, velocity: { x: 0, y: 0 }, colour: { x: 0, y: 0, z: 0 } };

const canvas = document.querySelector("canvas");
const status = document.querySelector("#status");
const options = new URLSearchParams(location.search);

const inkOf = ([r, g, b], amount) => ({ x: amount * r, y: amount * g, z: amount * b });

/** The jets circle the middle, and each sways as it points inwards. */
function circlingJets(time) {
  return COLOURS.map((colour, index) => {
    const angle = 0.22 * time + (2 * Math.PI * index) / COLOURS.length;
    const aim = angle + Math.PI + 0.3 + 0.7 * Math.sin(1.1 * time + 2.4 * index);
    return {
      position: { x: ASPECT / 2 + 0.72 * Math.cos(angle), y: 0.5 + 0.38 * Math.sin(angle) },
      velocity: { x: 0.9 * Math.cos(aim), y: 0.9 * Math.sin(aim) },
      colour: inkOf(colour, 34),
    };
  });
}

/** Returns a function that gives the pointer's jet for a frame, which is none if it has not moved. */
function followPointer() {
  let now, before;
  canvas.addEventListener("pointerleave", () => (now = undefined));
  canvas.addEventListener("pointermove", ({ offsetX, offsetY }) => {
    now = { x: offsetX / canvas.clientHeight, y: offsetY / canvas.clientHeight };
  });
  return () => {
    const [from, to] = [before, (before = now)];
    if (!from || !to || from === to) return NO_JET;
    const velocity = { x: (to.x - from.x) / DT, y: (to.y - from.y) / DT };
    return { position: to, velocity, colour: inkOf([1, 1, 1], 40) };
  };
}

async function run() {
  const program = await load("build/ink.json");
  program.device.lost.then(({ message }) => (status.textContent = `The GPU was lost: ${message}`));
  const { isFallbackAdapter } = program.device.adapterInfo ?? {};
  const width = Number(options.get("width")) || (isFallbackAdapter ? 384 : 1280);
  canvas.width = 64 * Math.max(Math.round(width / 64), 1);
  canvas.height = canvas.width / ASPECT;
  const [tank, pointerJet] = [new Tank(program, canvas, COLOURS.length + 1), followPointer()];
  const frames = Number(options.get("frames")) || Infinity;
  for (let frame = 1, due = 0; frame <= frames; frame++) {
    // Every step is as long, so a display that is faster than that skips some of its turns.
    while ((await new Promise(requestAnimationFrame)) < due);
    due = Math.max(due + 1000 * DT, performance.now() - 1000 * DT);
    await tank.advance([...circlingJets(frame * DT), pointerJet()], DT);
    await tank.draw();
    status.textContent = `${canvas.width} × ${canvas.height} cells, frame ${frame}`;
  }
}

run().catch((problem) => {
  status.textContent = `Cannot run: ${problem.message}`;
  status.className = "failed";
});
