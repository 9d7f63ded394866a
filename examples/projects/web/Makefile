# A page that simulates ink in water. `make` builds its shaders, and `make serve` also serves it on localhost:8000.
SAREKC ?= sarekc
PYTHON ?= python3

.PHONY: all serve clean
all: build/stamp

build/stamp: kernels/ink.sarek build/stamp.d
	$(SAREKC) build $< --target wgsl --emit source,manifest --out-dir $(@D) --stamp $@ --depfile $@.d

build/stamp.d:

# A browser does not load modules from files, and offers WebGPU only to HTTPS and localhost.
serve: all
	$(PYTHON) -m http.server --bind 127.0.0.1 8000

clean:
	rm -rf build

-include $(wildcard build/stamp.d)
