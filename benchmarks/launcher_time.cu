// Prints each loop's name, and the nanoseconds for each launch by hand and through the header's launcher.
// With NO_DRIVER a launch does nothing, which leaves only the time of the code around it.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "launcher_time_kernels.cu"

static void check(cudaError_t status) {
    if (status != cudaSuccess) fprintf(stderr, "%s\n", cudaGetErrorString(status)), exit(1);
}

#ifdef NO_DRIVER
static cudaError_t (*volatile launch_nothing)(const void*, dim3, dim3, void**, size_t, cudaStream_t) =
    [](const void*, dim3, dim3, void**, size_t, cudaStream_t) { return cudaSuccess; };
#define cudaLaunchKernel launch_nothing
#define ON_GPU(call)
#else
#define ON_GPU(call) check(call)
#endif

#include "launcher_time.h"

const int LAUNCHES = 10000, LENGTH = 1024, BLOCK = 256, TURNS = 21;
static int *x = (int*)(1 << 20), *y = (int*)(1 << 12);
static cudaStream_t stream;

static void advance_by_hand(bool passes_counter) {
    int length = LENGTH, k = 1;
    void* there[] = {&x, &length, &y, &length, &k};
    void* back[] = {&y, &length, &x, &length, &k};
    for (int i = 1; i <= LAUNCHES / 2; i++) {
        if (passes_counter) k = i;
        check(cudaLaunchKernel((const void*)advance, LENGTH / BLOCK, BLOCK, there, 0, stream));
        check(cudaLaunchKernel((const void*)advance, LENGTH / BLOCK, BLOCK, back, 0, stream));
    }
}

static void add_rows_by_hand() {
    int *row = x, rows = 1, length = LENGTH;
    void* parameters[] = {&row, &rows, &length, &length, &y, &length};
    for (int i = 0; i < LAUNCHES; i++, row += LENGTH) {
        check(cudaLaunchKernel((const void*)add_row, LENGTH / BLOCK, BLOCK, parameters, 0, stream));
    }
}

// The clock stops when the call returns. Both ways start from the same data, and `result` gets what they leave.
static double nanoseconds(void (*loop)(), std::vector<int>& result) {
    ON_GPU(cudaMemsetAsync(x, 1, sizeof(int) * LAUNCHES * LENGTH, stream));
    ON_GPU(cudaMemsetAsync(y, 0, sizeof(int) * LENGTH, stream));
    ON_GPU(cudaStreamSynchronize(stream));
    const auto start = std::chrono::steady_clock::now();
    loop();
    const std::chrono::duration<double, std::nano> taken = std::chrono::steady_clock::now() - start;
    ON_GPU(cudaMemcpy(result.data(), y, sizeof(int) * LENGTH, cudaMemcpyDeviceToHost));
    return taken.count() / LAUNCHES;
}

// The two take turns, so that a slow spell of the machine touches both alike.
static void compare(const char* name, void (*by_hand)(), void (*launcher)()) {
    std::vector<double> theirs, ours;
    std::vector<int> expected(LENGTH), found(LENGTH);
    for (int turn = 0; turn < TURNS; turn++) {
        theirs.push_back(nanoseconds(by_hand, expected));
        ours.push_back(nanoseconds(launcher, found));
        if (found != expected) fprintf(stderr, "%s gives other values than the loop by hand\n", name), exit(1);
    }
    std::sort(theirs.begin(), theirs.end());
    std::sort(ours.begin(), ours.end());
    printf("%s %f %f\n", name, theirs[TURNS / 2], ours[TURNS / 2]);
}

int main() {
    ON_GPU(cudaMalloc(&x, sizeof(int) * LAUNCHES * LENGTH));
    ON_GPU(cudaMalloc(&y, sizeof(int) * LENGTH));
    ON_GPU(cudaStreamCreate(&stream));
    compare("alike", [] { advance_by_hand(false); },
            [] { check(alike_launch(stream, x, LENGTH, y, LENGTH, LAUNCHES, nullptr, 0)); });
    compare("counted", [] { advance_by_hand(true); },
            [] { check(counted_launch(stream, x, LENGTH, y, LENGTH, LAUNCHES, nullptr, 0)); });
    compare("viewed", add_rows_by_hand,
            [] { check(viewed_launch(stream, x, LAUNCHES, LENGTH, LENGTH, y, LENGTH, nullptr, 0)); });
}
