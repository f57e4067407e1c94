// Prints what MPI_Wtime makes of a ping-pong between the first and the last rank, and of what ranks
// do outside MPI. Times are in microseconds.

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 200, COMPUTE_MICROSECONDS = 50000 };

static int rank, last;

static void ping_pong(void) {
    double word = 0;
    if (rank == 0) {
        MPI_Send(&word, 1, MPI_DOUBLE, last, 0, MPI_COMM_WORLD);
        MPI_Recv(&word, 1, MPI_DOUBLE, last, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (rank == last) {
        MPI_Recv(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        MPI_Send(&word, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    }
}

static int ascending(const void *one, const void *other) {
    double difference = *(const double *)one - *(const double *)other;
    return (difference > 0) - (difference < 0);
}

static void report(const char *name, double seconds) {
    if (rank == 0) printf("%s %.3f\n", name, seconds * 1e6);
}

static void time_ping_pongs(void) {
    double latencies[ROUNDS];
    for (int round = 0; round < 10; round++) ping_pong();
    double start = MPI_Wtime(), before = start;
    for (int round = 0; round < ROUNDS; round++) {
        ping_pong();
        double after = MPI_Wtime();
        latencies[round] = (after - before) / 2;
        before = after;
    }
    qsort(latencies, ROUNDS, sizeof *latencies, ascending);
    report("mean", (before - start) / ROUNDS / 2);
    report("median", latencies[ROUNDS / 2]);
}

static double cpu_microseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * 1e6 + time.tv_nsec / 1e3;
}

// Only the last rank computes, so rank 0 learns of it from the late answer alone.
static void time_computation(void) {
    double start = MPI_Wtime();
    ping_pong();
    double end = cpu_microseconds() + COMPUTE_MICROSECONDS;
    while (rank == last && cpu_microseconds() < end) {}
    ping_pong();
    report("computation", MPI_Wtime() - start);
}

// Rank 1 waits outside MPI for a file, which rank 0 makes only after time has passed.
static void wait_outside(const char *file, useconds_t pause) {
    MPI_Barrier(MPI_COMM_WORLD);
    while (rank == 1 && access(file, F_OK) != 0) {
        if (pause > 0) usleep(pause);
    }
    for (int round = 0; round < 10; round++) ping_pong();
    if (rank == 0) fclose(fopen(file, "w"));
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &last);
    last--;

    MPI_Barrier(MPI_COMM_WORLD);
    time_ping_pongs();
    time_computation();
    if (last > 1) {
        wait_outside("slept", 20000);
        wait_outside("spun", 0);
    }
    MPI_Finalize();
}
