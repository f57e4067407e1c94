// overlap exchange|behind|many: what the cards do for a program that is not calling MPI.
// A rank's partner is half-way round the job, on the other of two nodes.

#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WORDS = 1 << 20, MANY = 1000, ROOM = 4096 };
enum { LARGE_TAG, ANY_SOURCE_TAG, SMALL_TAG };

static int rank, partner;

// Ranks keep in step through files, because any MPI call could move the data.
static void announce(const char *step) {
    char name[32];
    snprintf(name, sizeof name, "%s.%d", step, rank);
    FILE *file = fopen(name, "w");
    assert(file);
    fclose(file);
}

static void await_partner(const char *step) {
    char name[32];
    snprintf(name, sizeof name, "%s.%d", step, partner);
    while (access(name, F_OK) != 0) usleep(20000);
}

static long *message_of(int sender) {
    long *words = malloc(WORDS * sizeof(long));
    for (long index = 0; index < WORDS; index++) words[index] = (index + 1) * 1000003 + sender;
    return words;
}

// The lower rank posts first. So one message finds its receive waiting, and the other does not.
static void exchange(void) {
    long *outbox = message_of(rank), *expected = message_of(partner);
    long *inbox = calloc(WORDS, sizeof(long));
    MPI_Request requests[2];
    if (rank > partner) {
        await_partner("posted");
        usleep(200000);
    }
    MPI_Irecv(inbox, WORDS, MPI_LONG, partner, LARGE_TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(outbox, WORDS, MPI_LONG, partner, LARGE_TAG, MPI_COMM_WORLD, &requests[1]);
    announce("posted");

    while (memcmp(inbox, expected, WORDS * sizeof(long)) != 0) usleep(100000);
    announce("arrived");
    await_partner("arrived");

    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    assert(statuses[0].MPI_SOURCE == partner && statuses[0].MPI_TAG == LARGE_TAG);
}

static void exchange_behind_other_receives(void) {
    int neighbour = rank ^ 1, from_any, from_partner;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Irecv(&from_any, 1, MPI_INT, MPI_ANY_SOURCE, ANY_SOURCE_TAG, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(&from_partner, 1, MPI_INT, partner, SMALL_TAG, MPI_COMM_WORLD, &requests[1]);
    exchange();
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Send(&rank, 1, MPI_INT, neighbour, ANY_SOURCE_TAG, MPI_COMM_WORLD);
    MPI_Send(&rank, 1, MPI_INT, partner, SMALL_TAG, MPI_COMM_WORLD);
    MPI_Waitall(2, requests, statuses);
    assert(from_any == neighbour && from_partner == partner);
}

// No message is sent until every receive is posted, so those that the card matches were all there at once.
static void post_many(void) {
    static long inboxes[MANY][ROOM];
    static MPI_Request requests[MANY];
    static MPI_Status statuses[MANY];
    if (rank == 0) {
        for (int tag = 0; tag < MANY; tag++)
            MPI_Irecv(inboxes[tag], ROOM, MPI_LONG, partner, tag, MPI_COMM_WORLD, &requests[tag]);
        announce("posted");
        MPI_Waitall(MANY, requests, statuses);
        for (int tag = 0; tag < MANY; tag++) assert(inboxes[tag][0] == ~tag);
    } else {
        await_partner("posted");
        for (int turn = 0; turn < MANY; turn++) {
            int tag = turn * 387 % MANY;
            MPI_Send(&(long){~tag}, 1, MPI_LONG, partner, tag, MPI_COMM_WORLD);
        }
    }
}

int main(int argc, char **argv) {
    int ranks, threads;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &threads);
    assert(threads == MPI_THREAD_MULTIPLE);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    partner = (rank + ranks / 2) % ranks;

    if (strcmp(argv[1], "exchange") == 0) exchange();
    else if (strcmp(argv[1], "behind") == 0) exchange_behind_other_receives();
    else post_many();
    MPI_Finalize();
}
