# An image filter, with a program for each API and one for the CPU. `make` builds all four, and `make build/cpu` builds
# one, which needs only a C compiler.
#
#   make build/cpu build/hazy.ppm && build/cpu build/hazy.ppm clear.ppm
SAREKC ?= sarekc
NVCC ?= nvcc
CFLAGS ?= -std=c11 -O2 -Wall -Wextra
NVCCFLAGS ?= -O2
# For the kernels on the CPU. The last three flags are the manifest's `options`. OpenMP is used if the compiler has it.
CPUFLAGS ?= -O3 -march=native -ffp-contract=fast -fno-math-errno -fno-trapping-math
OPENMP ?= $(shell echo 'int main(void) { return 0; }' | $(CC) -fopenmp -x c - -o /dev/null 2>/dev/null && echo -fopenmp)

.PHONY: all clean
all: build/cpu build/opencl build/vulkan build/cuda build/hazy.ppm

# Each API has a folder of generated code. sarekc renews the stamp, and only those outputs that change. The depfile adds
# the imports, and is made again if it is lost. -O adds fast entries, which the launchers take where they apply.
build/gen_%/stamp: kernels/enhance.sarek build/gen_%/stamp.d
	$(SAREKC) build $< -O --target $* --emit $(EMIT_$*) --out-dir $(@D) --stamp $@ --depfile $(@D)/stamp.d

EMIT_cpu = header,source,launcher
EMIT_opencl = header,embed
EMIT_vulkan = header,launcher
EMIT_cuda = header,source
CPU = build/gen_cpu/enhance.h build/gen_cpu/enhance_cpu.c build/gen_cpu/enhance_cpu_launcher.h
OPENCL = build/gen_opencl/enhance.h build/gen_opencl/enhance_opencl.h
VULKAN = build/gen_vulkan/enhance.h build/gen_vulkan/enhance_vulkan_launcher.h
CUDA = build/gen_cuda/enhance.h build/gen_cuda/enhance.cu
$(CPU): build/gen_cpu/stamp ;
$(OPENCL): build/gen_opencl/stamp ;
$(VULKAN): build/gen_vulkan/stamp ;
$(CUDA): build/gen_cuda/stamp ;
build/gen_cpu/stamp.d build/gen_opencl/stamp.d build/gen_vulkan/stamp.d build/gen_cuda/stamp.d:

COMMON = job.h ppm.h devices/check.h

build/cpu: cpu.c $(COMMON) $(CPU)
	$(CC) $(CFLAGS) $(CPUFLAGS) $(OPENMP) -Ibuild/gen_cpu $< build/gen_cpu/enhance_cpu.c -o $@ -lm

build/opencl: opencl.c devices/opencl.h $(COMMON) $(OPENCL)
	$(CC) $(CFLAGS) -Ibuild/gen_opencl $< -o $@ -lOpenCL

build/vulkan: vulkan.c devices/vulkan.h $(COMMON) $(VULKAN)
	$(CC) $(CFLAGS) -Ibuild/gen_vulkan $< -o $@ -lvulkan

build/cuda: cuda.c devices/cuda.h $(COMMON) $(CUDA)
	$(NVCC) $(NVCCFLAGS) -Ibuild/gen_cuda $< build/gen_cuda/enhance.cu -o $@

build/hazy.ppm: hazy.c ppm.h
	mkdir -p build
	$(CC) $(CFLAGS) $< -o build/hazy -lm
	build/hazy $@

clean:
	rm -rf build

-include $(wildcard build/*/stamp.d)
