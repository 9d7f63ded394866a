// The state of the simulation on the GPU, and the calls that advance and draw it.

const INK_CELLS_PER_FLOW_CELL = 4;
const PRESSURE_ROUNDS = 12;

export class Tank {
  /** The canvas's width must be a multiple of 64, since WebGPU copies rows of whole 256 bytes to a texture. */
  constructor(program, canvas, jetCount) {
    const fine = [canvas.height, canvas.width];
    const coarse = fine.map((side) => side / INK_CELLS_PER_FLOW_CELL);
    this.program = program;
    this.flow = program.tensor("float32 Vec2.t", coarse);
    this.pressure = program.tensor("float32", coarse);
    this.ink = program.tensor("float32 Vec3.t", fine);
    this.next = program.tensor("float32 Vec3.t", fine);
    this.pixels = program.tensor("uint32", fine);
    this.jets = program.vector("jet", jetCount);
    this.context = canvas.getContext("webgpu");
    this.context.configure({ device: program.device, format: "rgba8unorm", usage: GPUTextureUsage.COPY_DST });
  }

  advance(jetList, dt) {
    const { program, flow, pressure, jets, ink, next } = this;
    [this.ink, this.next] = [next, ink];
    return Promise.all([
      jets.write(jetList),
      program.run("stir", { flow, pressure, jets, dt, rounds: PRESSURE_ROUNDS }),
      program.run("carry", { flow, jets, ink, next, dt }),
    ]);
  }

  async draw() {
    const { program, ink, pixels } = this;
    await program.run("paint", { ink, pixels });
    const texture = this.context.getCurrentTexture();
    const encoder = program.device.createCommandEncoder();
    const source = { buffer: pixels.buffer, bytesPerRow: 4 * texture.width };
    encoder.copyBufferToTexture(source, { texture }, [texture.width, texture.height]);
    program.device.queue.submit([encoder.finish()]);
    await program.device.queue.onSubmittedWorkDone();
  }
}
