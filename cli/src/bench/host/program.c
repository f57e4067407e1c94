/* The MPI program that `verve bench host` times. It knows nothing of Verve.
 *
 * Each rank connects to the socket named by its argument and sleeps there between rounds, so that
 * several jobs can take turns on the same cores. It first writes its rank. A request is a line
 * "PATTERN BYTES SECONDS", and rank 0 answers it with the seconds that one message took. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { TAG = 1, WINDOW = 64, BATCH = 16, MEMORY = 16 << 20 };

/* Messages are stamped with their number, and this stamp ends a round. */
static const uint64_t LAST = UINT64_MAX;

static int rank;
static char *memory;

static void fail(const char *what)
{
    fprintf(stderr, "error: rank %d of the benchmark %s\n", rank, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void stamp(char *message, int bytes, uint64_t number)
{
    memcpy(message, &number, sizeof number);
    memcpy(message + bytes - sizeof number, &number, sizeof number);
}

/* Checks both ends of a message, and says whether the round goes on. */
static int check(const char *message, int bytes, uint64_t number)
{
    uint64_t head, tail;
    memcpy(&head, message, sizeof head);
    memcpy(&tail, message + bytes - sizeof tail, sizeof tail);
    if (head != tail || (head != number && head != LAST))
        fail("received wrong data");
    return head != LAST;
}

/* One buffer goes back and forth, so every message is sent from freshly written memory. */
static long ping_pong(int bytes, double deadline)
{
    long messages = 0;
    for (int more = 1; more; messages += 2) {
        if (rank == 0) {
            more = messages % (2 * BATCH) != 0 || MPI_Wtime() < deadline;
            stamp(memory, bytes, more ? (uint64_t)messages : LAST);
            MPI_Send(memory, bytes, MPI_BYTE, 1, TAG, MPI_COMM_WORLD);
            MPI_Recv(memory, bytes, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            check(memory, bytes, messages + 1);
        } else {
            MPI_Recv(memory, bytes, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            more = check(memory, bytes, messages);
            stamp(memory, bytes, messages + 1);
            MPI_Send(memory, bytes, MPI_BYTE, 0, TAG, MPI_COMM_WORLD);
        }
    }
    return messages;
}

/* Windows of messages go one way, each message with its own buffer, and each window is acknowledged. */
static long stream(int bytes, double deadline)
{
    MPI_Request requests[WINDOW];
    long messages = 0;
    for (int more = 1; more; messages += WINDOW) {
        if (rank == 0) {
            more = MPI_Wtime() < deadline;
            for (int i = 0; i < WINDOW; i++) {
                stamp(memory + i * bytes, bytes, more ? (uint64_t)messages + i : LAST);
                MPI_Isend(memory + i * bytes, bytes, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, &requests[i]);
            }
            MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
            MPI_Recv(NULL, 0, MPI_BYTE, 1, TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else {
            for (int i = 0; i < WINDOW; i++)
                MPI_Irecv(memory + i * bytes, bytes, MPI_BYTE, 0, TAG, MPI_COMM_WORLD, &requests[i]);
            MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE);
            for (int i = 0; i < WINDOW; i++)
                more = check(memory + i * bytes, bytes, messages + i);
            MPI_Send(NULL, 0, MPI_BYTE, 0, TAG, MPI_COMM_WORLD);
        }
    }
    return messages;
}

/* A pattern runs until rank 0 sees the deadline pass, and returns how many messages it counts. */
typedef long pattern(int bytes, double deadline);

static pattern *pattern_named(const char *name)
{
    if (strcmp(name, "ping-pong") == 0)
        return ping_pong;
    if (strcmp(name, "stream") != 0)
        fail("was asked for an unknown pattern");
    return stream;
}

static double seconds_per_message(pattern *run, int bytes, double seconds)
{
    /* The job that ran before this one has left the caches cold. */
    MPI_Barrier(MPI_COMM_WORLD);
    run(bytes, MPI_Wtime() + seconds / 4);

    double start = MPI_Wtime();
    long messages = run(bytes, start + seconds);
    return (MPI_Wtime() - start) / messages;
}

static int connect_to(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path);
    int control = socket(AF_UNIX, SOCK_STREAM, 0);
    if (connect(control, (struct sockaddr *)&address, sizeof address) != 0)
        fail("cannot reach its control socket");
    return control;
}

int main(int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--version") == 0) {
        char version[MPI_MAX_LIBRARY_VERSION_STRING];
        MPI_Get_library_version(version, &(int){0});
        puts(version);
        return 0;
    }

    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memory = aligned_alloc(4096, MEMORY);
    if (argc != 2 || memory == NULL)
        fail("needs a control socket and 16 MiB");
    memset(memory, 0, MEMORY);

    int control = connect_to(argv[1]);
    FILE *requests = fdopen(control, "r");
    dprintf(control, "%d\n", rank);

    char name[32];
    int bytes;
    double seconds;
    while (fscanf(requests, "%31s %d %lf", name, &bytes, &seconds) == 3) {
        double result = seconds_per_message(pattern_named(name), bytes, seconds);
        if (rank == 0)
            dprintf(control, "%.6e\n", result);
    }
    MPI_Finalize();
    return 0;
}
