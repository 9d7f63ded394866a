// Runs a grid on one CPU thread: the blocks in order, and the threads of a block as fibers.
// Each warp runs as far as it can before the next starts, so that a missing barrier gives a wrong answer.
#include "threads.h"

#include <math.h>
#include <stdio.h>
#include <sys/mman.h>

#if defined(__x86_64__) && defined(__ELF__)
// Far quicker than swapcontext, which makes a system call.
typedef void* Context;
extern "C" void stub_switch(Context* from, Context* to);
asm(R"(
    .text
    .globl stub_switch
stub_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
)");
static void prepare(Context* context, char* stack, size_t size, void (*start)()) {
    void** top = (void**)(stack + size);
    top[-1] = nullptr;
    top[-2] = (void*)start;
    *context = top - 8;
}
#else
#define _XOPEN_SOURCE 700
#include <ucontext.h>
typedef ucontext_t Context;
static void stub_switch(Context* from, Context* to) { swapcontext(from, to); }
static void prepare(Context* context, char* stack, size_t size, void (*start)()) {
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = size;
    makecontext(context, start, 0);
}
#endif

namespace stub {

Place here;

namespace {

enum State { READY, GAVE_WAY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
struct Fiber { Context context; State state; Triple place; unsigned long long offered; const float *a, *b; };

constexpr unsigned MOST_THREADS = 1024;
// Not a power of two, or the tops of all the stacks would fall in one set of the cache.
constexpr size_t STACK_BYTES = (1 << 20) + 4096 + 256;

Fiber fibers[MOST_THREADS];
Context scheduler;
char* stacks;
void (*kernel)(void**);
void** arguments;
const char* failure;

void leave(State state) {
    fibers[here.linear].state = state;
    stub_switch(&fibers[here.linear].context, &scheduler);
}

void start() {
    kernel(arguments);
    leave(DONE);
}

Fiber* own_warp() { return fibers + here.linear - here.lane; }

unsigned count(unsigned first, unsigned end, State state) {
    unsigned found = 0;
    for (unsigned i = first; i < end; i++) found += fibers[i].state == state;
    return found;
}

void wake(unsigned first, unsigned end, State state) {
    for (unsigned i = first; i < end; i++)
        if (fibers[i].state == state) fibers[i].state = READY;
}

void run_warp(unsigned first, unsigned end) {
    for (;; wake(first, end, AT_WARP_BARRIER)) {
        for (unsigned i = first; i < end && !failure; i++) {
            if (fibers[i].state != READY) continue;
            here.in_block = fibers[i].place, here.linear = i, here.lane = i - first;
            stub_switch(&scheduler, &fibers[i].context);
        }
        if (failure || count(first, end, AT_WARP_BARRIER) < end - first) return;
    }
}

void run_block() {
    Triple size = here.block_size;
    unsigned threads = size.x * size.y * size.z;
    for (unsigned i = 0; i < threads; i++) {
        fibers[i].state = READY;
        fibers[i].place = {i % size.x, i / size.x % size.y, i / size.x / size.y};
        prepare(&fibers[i].context, stacks + i * STACK_BYTES, STACK_BYTES, start);
    }
    while (!failure) {
        for (unsigned first = 0; first < threads; first += here.warp_size)
            run_warp(first, first + here.warp_size < threads ? first + here.warp_size : threads);
        if (failure || count(0, threads, DONE) == threads) return;
        if (count(0, threads, GAVE_WAY)) wake(0, threads, GAVE_WAY);
        else if (count(0, threads, AT_BLOCK_BARRIER) == threads) wake(0, threads, AT_BLOCK_BARRIER);
        else failure = "only some threads reached a barrier or a warp operation";
    }
}

}  // namespace

void wait_for_block() { leave(AT_BLOCK_BARRIER); }
void wait_for_warp() { leave(AT_WARP_BARRIER); }
void give_way() { leave(GAVE_WAY); }

void fail(const char* why) {
    failure = why;
    leave(DONE);
    __builtin_unreachable();
}

unsigned long long exchange(unsigned long long value, unsigned lane) {
    fibers[here.linear].offered = value;
    wait_for_warp();
    if (lane < here.warp_size) value = own_warp()[lane].offered;
    wait_for_warp();
    return value;
}

unsigned long long ballot(bool condition) {
    fibers[here.linear].offered = condition;
    wait_for_warp();
    unsigned long long bits = 0;
    for (unsigned lane = 0; lane < here.warp_size; lane++) bits |= own_warp()[lane].offered << lane;
    wait_for_warp();
    return bits;
}

void multiply_tiles(const float* a, const float* b, float* sum, unsigned side) {
    fibers[here.linear].a = a, fibers[here.linear].b = b;
    wait_for_warp();
    unsigned run = side * side / here.warp_size;
    for (unsigned i = 0; i < run; i++) {
        unsigned row = (here.lane * run + i) / side, column = (here.lane * run + i) % side;
        for (unsigned k = 0; k < side; k++) {
            unsigned left = row * side + k, right = k * side + column;
            sum[i] += own_warp()[left / run].a[left % run] * own_warp()[right / run].b[right % run];
        }
    }
    wait_for_warp();
}

// Rounding to odd first keeps the second rounding from seeing a tie that was not one.
unsigned short nearest_bfloat16(long double value) {
    if (value != value) return 0x7FFF;
    float single = value;
    unsigned bits = __builtin_bit_cast(unsigned, single);
    if (single != value) bits = (bits - (fabsl(single) > fabsl(value))) | 1;
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

// Gives what went wrong, or null. `shape` is the grid and then the block.
extern "C" const char* stub_launch(void (*entry)(void**), void** table, const Triple* shape, unsigned warp_size) {
    if (!stacks) {
        int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
        stacks = (char*)mmap(nullptr, MOST_THREADS * STACK_BYTES, PROT_READ | PROT_WRITE, flags, -1, 0);
    }
    if (stacks == MAP_FAILED) return "there is no room for the stacks";
    kernel = entry, arguments = table, failure = nullptr;
    here.grid_size = shape[0], here.block_size = shape[1], here.warp_size = warp_size;
    for (here.block.z = 0; here.block.z < shape->z; here.block.z++)
        for (here.block.y = 0; here.block.y < shape->y; here.block.y++)
            for (here.block.x = 0; here.block.x < shape->x && !failure; here.block.x++) run_block();
    fflush(stdout);
    return failure;
}

// clang's sanitizer calls these where a kernel does something that C++ leaves undefined.
#define UNDEFINED(name, what) extern "C" void __ubsan_handle_##name##_minimal() { fail("undefined behaviour: " what); }
UNDEFINED(add_overflow, "a signed sum overflowed")
UNDEFINED(sub_overflow, "a signed difference overflowed")
UNDEFINED(mul_overflow, "a signed product overflowed")
UNDEFINED(negate_overflow, "a negation overflowed")
UNDEFINED(divrem_overflow, "a division by zero, or one that overflowed")
UNDEFINED(shift_out_of_bounds, "a shift count is out of range")
UNDEFINED(float_cast_overflow, "a float is out of an integer's range")
UNDEFINED(out_of_bounds, "an index is outside an array")
UNDEFINED(type_mismatch, "a misaligned access")

}  // namespace stub
