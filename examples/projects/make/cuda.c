/* Runs the filter on CUDA. This is plain C: nvcc compiles the kernels from enhance.cu. */
#include "devices/cuda.h"
#include "enhance.h"
#include "job.h"

int main(int argc, char** argv) {
    const Job job = start_job(argc, argv);
    const size_t rows = job.photo.rows, cols = job.photo.cols, stride = cols;
    const size_t workspace_size = enhance_workspace_size(rows, cols, stride, 0, job.rounds, job.amount);
    void* photo = upload(job.photo.pixels, job.photo.size);
    void* workspace = allocate(workspace_size);

    CHECK(enhance_launch(NULL, photo, rows, cols, stride, job.rounds, job.amount, workspace, workspace_size));

    download(photo, job.photo.pixels, job.photo.size);
    cudaFree(workspace);
    cudaFree(photo);
    return finish_job(job);
}
