/* Runs the filter on the CPU, in the picture's own memory. It needs only a C compiler. */
#include "devices/check.h"
#include "enhance_cpu_launcher.h"
#include "job.h"

int main(int argc, char** argv) {
    const Job job = start_job(argc, argv);
    const size_t rows = job.photo.rows, cols = job.photo.cols, stride = cols;
    const size_t workspace_size = enhance_workspace_size(rows, cols, stride, 0, job.rounds, job.amount);
    void* photo = job.photo.pixels;
    void* workspace = malloc(workspace_size);
    if (!workspace) refuse("out of memory");

    const char* refusal = enhance_run(photo, rows, cols, stride, job.rounds, job.amount, workspace, workspace_size);
    if (refusal) refuse(refusal);

    free(workspace);
    return finish_job(job);
}
